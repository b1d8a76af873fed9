"""The Fast DDS profile that our processes use, unless the user has one."""

import os
from collections.abc import Mapping
from pathlib import Path

# Fast DDS 2, which has no type lookup by default, reads only the second.
PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
LOCAL_PROFILE = "DEFAULT_FASTDDS_PROFILES.xml"  # read from the working directory


def default_profile(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What to add to the environment before the first node is made."""
    if any(map(environment.get, PROFILE_VARIABLES)) or Path(LOCAL_PROFILE).exists():
        return {}
    return {PROFILE_VARIABLES[0]: str(Path(__file__).with_name("fastdds.xml"))}
