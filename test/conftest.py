import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def third_party_robots():
    if "LQBR_TEST_DATA" not in os.environ:
        pytest.skip("LQBR_TEST_DATA is not set")
    return Path(os.environ["LQBR_TEST_DATA"]).resolve() / "robots"


@pytest.fixture(scope="session")
def released(third_party_robots):
    """The files that the first release wrote."""
    return third_party_robots.parent / "released/0.1.0"
