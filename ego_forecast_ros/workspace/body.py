"""The wearer as capsules, now and over the next second."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ego_forecast_ros.support.timing import OFFSETS_S

TIMES_S = np.array([0, *OFFSETS_S])  # now, and then each forecast step


class BodyPart(IntEnum):
    """The rows of a `Body`, and the columns of a `ZoneReport`. LEFT and RIGHT are the hands."""

    LEFT = 0
    RIGHT = 1
    LEFT_FOREARM = 2
    RIGHT_FOREARM = 3
    LEFT_UPPER_ARM = 4
    RIGHT_UPPER_ARM = 5
    HEAD = 6
    TRUNK = 7

    @property
    def key(self) -> str:
        """Its name in messages and files."""
        return self.name.lower()


# For the left arm and the right: the hand, the forearm and the upper arm.
ARM_PARTS = (
    [BodyPart.LEFT, BodyPart.LEFT_FOREARM, BodyPart.LEFT_UPPER_ARM],
    [BodyPart.RIGHT, BodyPart.RIGHT_FOREARM, BodyPart.RIGHT_UPPER_ARM],
)


def _motion_weights() -> np.ndarray:
    weights = np.zeros((len(BodyPart), 2, 3))
    for side, (hand, forearm, upper_arm) in enumerate(ARM_PARTS):
        weights[hand, :, side] = 1, 1
        weights[forearm, :, side] = 1, 0.5  # the elbow is half-way along the arm
        weights[upper_arm, :, side] = 0.5, 0
    weights[..., 2] = 1 - weights.sum(2)
    return weights


# How much each end of each capsule follows the left palm, the right palm and the head: (parts, 2, 3).
MOTION_WEIGHTS = _motion_weights()


@dataclass(frozen=True, eq=False)
class Body:
    """A capsule for each `BodyPart`, in the world. A capsule is everything within its radius of a line segment.

    An arm's capsules run from the fingertips towards the shoulder. NaN means that the part may be anywhere in reach.
    """

    ends_m: np.ndarray  # (parts, 2, 3)
    radii_m: np.ndarray  # (parts,)
    margins_m: np.ndarray  # (parts, 2): how far from each end the true one may be, where it is inferred
    future_ends_m: np.ndarray  # (30, parts, 2, 3), at the trajectories' offsets
    palms_m: np.ndarray  # (2, 3)
    outliers_m: tuple[np.ndarray, ...]  # for each arm, points (N, 3) seen on it that no capsule holds
    head_m: np.ndarray  # (31, 3): the camera now, and then at each offset
    head_radii_m: np.ndarray  # (30,): the 95% regions of that forecast
