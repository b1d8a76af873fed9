import os

import pytest
from support.arms import ARMS

# Each arm has kernels of its own to compile, so the others run only under `make test-safety`.
NAMES = [name for name in ARMS if (name == "bundled") != ("LQBR_OTHER_ARMS" in os.environ)]


@pytest.fixture(params=NAMES, scope="session")
def arm_name(request):
    return request.param


@pytest.fixture
def arm(arm_name):
    return ARMS[arm_name]
