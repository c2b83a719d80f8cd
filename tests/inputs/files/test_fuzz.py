"""A corrupted file is parsed or rejected with UserError; no other exception escapes."""

import random
from contextlib import suppress

import numpy as np
import pytest

from streamer.core.errors import UserError
from streamer.inputs.files.reader import FileOptions, read_file
from tests.inputs.mutations import ROUNDS, corrupt_bytes

FILES = [
    b"time,level,power\n2027-01-01T00:00:00Z,1.5,3\n2027-01-01T00:10:00Z,,4\n2027-01-01T00:10:00Z,1.7,5\n",
    b'Site;x\n\nDate;Time;"Level";available\n;;cm;\n24.10.2026;23:30;1,5;yes\n25.10.2026;02:30;1.002,5;no\nTotal;;3\n',
    b"#YY MM DD hh mm level\n2027 01 01 00 00 1.5\n2027 01 01 00 10 99.0\n",
    b"level\tts\n1\t1798804800\n2\t1798804860\n",
    b"Stamp|asset|level\nJan 5, 2027 1:00 PM +01:00|a|1\n202701051400|a|2\n",
]


@pytest.mark.parametrize("content", FILES, ids=range(len(FILES)))
def test_corrupted_file_is_parsed_or_rejected(content, tmp_path):
    path, rng = tmp_path / "file.csv", random.Random(0)
    for _ in range(ROUNDS):
        path.write_bytes(corrupt_bytes(content, rng))
        options = FileOptions(timezone=rng.choice([None, "Europe/Berlin"]), skip_bad_rows=rng.random() < 0.5)
        with suppress(UserError):
            table = read_file(path, options)
            assert np.isfinite(table.times).all() and (np.diff(table.times) > 0).all()
            assert all(
                len(column) == len(table.times) and not np.isinf(column).any() for column in table.values.values()
            )
