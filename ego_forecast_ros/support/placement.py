"""Where a robot's frames are at the moment of one image."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.support.faults import Fault


class Link(NamedTuple):
    """A frame that zones are fixed in. Its velocities are those of its origin, along the world's axes."""

    world_T_frame: np.ndarray
    velocity_m_s: np.ndarray = np.zeros(3)
    angular_velocity_rad_s: np.ndarray = np.zeros(3)


class Placement(NamedTuple):
    """The step works in the world, which stands still. Only its finished result is moved into the target frame."""

    world: str
    target: str  # empty if the results stay in the world
    target_T_world: np.ndarray | None  # None without a target, or if it cannot be placed
    links: Mapping[str, Link]  # by frame; a zone whose frame is missing is unknown
    faults: tuple[Fault, ...] = ()  # why the head, the target or a link is missing
    brings_head: bool = False  # whether the head's pose comes from outside, so that we have no odometry
