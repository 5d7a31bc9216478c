"""The Fast DDS profile that large images need."""

import os
from pathlib import Path

PROFILE = Path(__file__).with_name("fastdds.xml")
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def use_transport_profile() -> None:
    """Point this process and its children at our profile, unless the user has configured Fast DDS."""
    chosen = any(os.environ.get(name) for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
    if not chosen and not Path("DEFAULT_FASTRTPS_PROFILES.xml").exists():
        os.environ.update(dict.fromkeys(PROFILE_VARIABLES, str(PROFILE)))
