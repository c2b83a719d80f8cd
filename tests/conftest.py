import os

import pytest
from hypothesis import Phase, settings

from tests.support.brokers import Mosquitto, find_program

# Shrinking is disabled because it takes minutes on the engine's tests.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def program():
    """A function from program name to path. A missing program skips the test, or fails it under REQUIRE_PROGRAMS."""

    def require_program(name):
        path = find_program(name)
        if path is None and os.environ.get("REQUIRE_PROGRAMS"):
            pytest.fail(f"{name} is not installed")
        if path is None:
            pytest.skip(f"{name} is not installed")
        return path

    return require_program


@pytest.fixture
def mosquitto(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path / "mosquitto") as broker:
        yield broker
