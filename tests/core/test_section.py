import pytest
from pydantic import ValidationError

from streamer.core.errors import UserError
from streamer.core.settings import MAX_FILE_BYTES, Duration, Section, format_validation_error, read_toml


class Example(Section):
    step: Duration
    password: str = ""


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({}, "step is missing; add it"),
        ({"step": 60}, 'step = 60: write a number and a unit (s, min, h or d), such as "10min"'),
        ({"stepp": "1s"}, "stepp = '1s': unknown key; did you mean step?"),
        ({"step": "1s", "password": 1234}, "password = ***: Input should be a valid string"),
        ({"step": "1s", "pasword": "1234"}, "pasword: unknown key; did you mean password?"),
    ],
)
def test_a_validation_error_names_the_key_and_the_fix_but_no_secret(table, expected):
    with pytest.raises(ValidationError) as error:
        Example.model_validate(table)
    assert str(format_validation_error("config.toml", error.value)) == f"config.toml: {expected}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a = ", "not valid TOML"), (b"\xff", "not UTF-8"), (b"#" * (MAX_FILE_BYTES + 1), "is larger than")],
    ids=["syntax", "encoding", "size"],
)
def test_an_invalid_toml_file_is_a_user_error(tmp_path, content, cause):
    (path := tmp_path / "config.toml").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_toml(path)
