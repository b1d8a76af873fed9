import os

import pytest

from lqbr_control.errors import ConfigError
from lqbr_control.simulation.gazebo.install import find_gazebo


@pytest.fixture(autouse=True)
def gazebo():
    try:
        return find_gazebo()
    except ConfigError as error:
        (pytest.fail if os.environ.get("LQBR_REQUIRE_GAZEBO") else pytest.skip)(str(error))
