"""The Fast DDS profiles that images need."""

import os
from pathlib import Path

PROFILE, NETWORK_PROFILE = (Path(__file__).with_name(name) for name in ("fastdds.xml", "fastdds_network.xml"))
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def transport_environment(profile: Path) -> dict[str, str]:
    """The variables that select one of our profiles, or none if the user has configured Fast DDS."""
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1" or os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST":
        profile = PROFILE  # the other's own UDP transport would not be held to this host
    chosen = any(os.environ.get(name) for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
    return (
        {}
        if chosen or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
        else dict.fromkeys(PROFILE_VARIABLES, str(profile))
    )


def use_transport_profile() -> None:
    os.environ.update(transport_environment(PROFILE))
