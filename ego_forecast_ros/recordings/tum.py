"""Poses in TUM's text format: `seconds tx ty tz qx qy qz qw` on each line."""

from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import pose_from_numbers, quaternion_from_rotation
from ego_forecast_ros.support.timing import NS_PER_S


def tum_line(stamp_ns: int, pose: np.ndarray) -> str:
    numbers = (*pose[:3, 3], *quaternion_from_rotation(pose[:3, :3]))
    return " ".join([f"{Decimal(int(stamp_ns)) / NS_PER_S:.9f}", *(f"{number:.6f}" for number in numbers)]) + "\n"


def read_tum(path: Path) -> list[tuple[int, np.ndarray | None]]:
    """Return stamps and poses in time order. A pose that is not finite, or has no rotation, is None."""
    poses = []
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), start=1):
        if words := line.partition("#")[0].replace(",", " ").split():
            try:
                poses.append(
                    (int(Decimal(words[0]) * NS_PER_S), pose_from_numbers(np.array(words[1:], float).reshape(7)))
                )
            except (ValueError, OverflowError, InvalidOperation) as error:
                raise EgoForecastError(f"{path}, line {number}: expected `seconds x y z qx qy qz qw`") from error
    if not poses:
        raise EgoForecastError(f"{path} holds no poses")
    return sorted(poses, key=lambda row: row[0])
