"""Poses in TUM's text format: `seconds tx ty tz qx qy qz qw` on each line."""

from decimal import Decimal
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import pose_from_numbers, quaternion_from_rotation
from ego_forecast_ros.support.timing import NS_PER_S

POSE_NUMBERS = 7  # a translation and a quaternion
MAX_TIME_S = (2**63 - 1) // NS_PER_S  # stamps are 64-bit nanoseconds


def tum_line(stamp_ns: int, pose: np.ndarray) -> str:
    seconds = Decimal(int(stamp_ns)) / NS_PER_S  # a float would lose the nanoseconds
    numbers = (*pose[:3, 3], *quaternion_from_rotation(pose[:3, :3]))
    words = [f"{seconds:.9f}", *(f"{number:.6f}" for number in numbers)]
    return " ".join(words) + "\n"


def read_tum(path: Path) -> list[tuple[int, np.ndarray | None]]:
    """Return stamps and poses in time order. A pose that is not finite, or has no unit quaternion, is None."""
    poses = []
    text = path.read_text("utf-8-sig", errors="replace")
    for line_number, line in enumerate(text.splitlines(), start=1):
        without_comment = line.partition("#")[0]
        words = without_comment.replace(",", " ").split()
        if not words:
            continue
        try:
            poses.append(_parse_line(words))
        except (ValueError, ArithmeticError) as error:
            raise EgoForecastError(f"{path}, line {line_number}: expected `seconds x y z qx qy qz qw`") from error
    if not poses:
        raise EgoForecastError(f"{path} holds no poses")
    return sorted(poses, key=lambda stamped: stamped[0])


def _parse_line(words: list[str]) -> tuple[int, np.ndarray | None]:
    seconds = Decimal(words[0])
    if not abs(seconds) <= MAX_TIME_S:
        raise ValueError("the time is out of range")
    stamp_ns = int(seconds * NS_PER_S)
    numbers = np.array(words[1:], float).reshape(POSE_NUMBERS)
    return stamp_ns, pose_from_numbers(numbers)
