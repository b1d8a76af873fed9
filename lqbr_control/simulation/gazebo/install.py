"""Where Gazebo is, and the environment that its programs run in."""

import os
import secrets
import shlex
from pathlib import Path

import platformdirs

from lqbr_control.errors import ConfigError

PACKAGES = "python=3.11 gz-sim=10.1.0 gz-sim-python gz-math-python sdformat-python"
# A sourced ROS install points these at libraries that are not this Gazebo's.
FOREIGN_VARIABLES = (
    "LD_LIBRARY_PATH",
    "PYTHON",
    "GZ_CONFIG_PATH",
    "GZ_SIM_",
    "GZ_GUI_",
    "QT_PLUGIN_PATH",
)


def gazebo_prefix() -> Path:
    default = platformdirs.user_data_path("lqbr_control") / "gazebo"
    return Path(os.environ.get("LQBR_GAZEBO") or default).absolute()


def find_gazebo() -> Path:
    prefix = gazebo_prefix()
    if not any(prefix.glob("lib/python3*/site-packages/gz/sim.*")):
        raise ConfigError(
            f"Gazebo is not in {prefix}. Run `make gazebo` in the source folder, or `micromamba "
            f"create -p {prefix} -c conda-forge {PACKAGES}`. LQBR_GAZEBO names another folder."
        )
    return prefix


def gazebo_environment(prefix: Path) -> dict[str, str]:
    """Return an environment that keeps Gazebo on this computer and apart from any other Gazebo.

    The user's own GZ_IP and GZ_PARTITION take precedence.
    """
    private = {"GZ_IP": "127.0.0.1", "GZ_PARTITION": f"lqbr_{secrets.token_hex(4)}"}
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)
    }
    activated = {
        "CONDA_PREFIX": str(prefix),
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}",
        "OGRE_RESOURCE_PATH": str(prefix / "lib/OGRE"),
        "OGRE2_RESOURCE_PATH": str(prefix / "lib/OGRE-Next"),
    }
    return private | kept | activated


if __name__ == "__main__":  # If Gazebo is missing, tell the Makefile what to give `micromamba`.
    try:
        find_gazebo()
    except ConfigError:
        print(shlex.join(["-p", str(gazebo_prefix()), "-c", "conda-forge", *PACKAGES.split()]))
