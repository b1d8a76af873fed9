import os

import pytest
from support.arms import ARMS, arm_named

from lqbr_control.drives import DRIVES

# Each arm and drive has kernels of its own to compile, so all but the first run only under
# `make test-safety`. LQBR_ARMS can also name any, as in LQBR_ARMS=ur5-position,z1-velocity.
OTHERS = [*list(ARMS)[1:], *(f"bundled-{mode}" for mode in DRIVES if mode != "effort")]
CHOSEN = os.environ.get("LQBR_ARMS", "bundled")


@pytest.fixture(params=OTHERS if CHOSEN == "others" else CHOSEN.split(","), scope="session")
def arm_name(request):
    return request.param


@pytest.fixture
def arm(arm_name):
    return arm_named(arm_name)
