"""The Fast DDS profiles that images need. Launch files import this, so it needs no other package."""

import os
import sys
from pathlib import Path

DISCOVERY_S = 4.0  # with Fast DDS's defaults: up to 3 s to find another process, and 1 s more for its topics


def _has_fast_dds_3() -> bool:
    """Version 3, in Kilted and later, renamed its library from libfastrtps."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), f"{sys.prefix}/lib"]
    return any(any(Path(folder).glob("libfastdds.so*")) for folder in folders if folder)


PROFILE = Path(__file__).with_name("fastdds.xml")
RECEIVER_PROFILE = PROFILE.with_name("fastdds_receiver.xml")
LOCALHOST_RECEIVER_PROFILE = PROFILE.with_name("fastdds_receiver_localhost.xml")
SOCKET_BUFFER_BYTES = 4 * 2**20  # what those two ask for
SOCKET_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")
# The first variable is the installed version's. Fast DDS 2 ignores the other, and under 3 it draws a warning.
if _has_fast_dds_3():
    NETWORK_PROFILE = PROFILE.with_name("fastdds3_network.xml")
    PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
else:
    NETWORK_PROFILE = PROFILE.with_name("fastdds_network.xml")
    PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
DEFAULT_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")  # in the working directory


def transport_environment(profile: Path) -> dict[str, str]:
    """The variable that selects one of our profiles, or nothing if the user has configured Fast DDS."""
    has_variable = any(os.environ.get(name) for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
    has_file = any(Path(name).exists() for name in DEFAULT_PROFILE_FILES)
    if has_variable or has_file:
        return {}
    if profile == NETWORK_PROFILE and _is_held_to_this_host():
        profile = PROFILE  # the network profile's own UDP transport would not be held to this host
    return {PROFILE_VARIABLES[0]: str(profile)}


def receiver_profile() -> Path:
    """The profile for taking images from a driver that may have none. With a small socket buffer, UDP is no help."""
    if not SOCKET_BUFFER_LIMIT.exists() or int(SOCKET_BUFFER_LIMIT.read_text()) < SOCKET_BUFFER_BYTES:
        return PROFILE
    if not _is_held_to_this_host():
        return RECEIVER_PROFILE
    return PROFILE if os.environ.get("ROS_STATIC_PEERS") else LOCALHOST_RECEIVER_PROFILE


def use_transport_profile(profile: Path = PROFILE) -> None:
    os.environ.update(transport_environment(profile))


def _is_held_to_this_host() -> bool:
    return os.environ.get("ROS_LOCALHOST_ONLY") == "1" or os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
