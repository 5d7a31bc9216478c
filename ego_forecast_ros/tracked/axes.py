"""Turn a tracker's axes into the optical ones, and tell from where the hands are whether they were named rightly."""

import numpy as np

from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, unit, untransform_each

HEAD_T_OPTICAL = {
    "optical": np.eye(4),  # right, down, forward
    "ros": BODY_T_OPTICAL,  # forward, left, up
    "openxr": np.diag([1.0, -1, -1, 1]),  # right, up, back; also OpenGL's, WebXR's and ARKit's
    "unity": np.diag([1.0, -1, 1, 1]),  # right, up, forward
}
LEFT_HANDED_AXES = "unity"
MIRROR = np.diag([1.0, 1, -1, 1])  # negating z makes Unity's world OpenXR's

MAX_PALM_RANGE_M = 1.5  # from the head; no arm is this long
# Limits on the mean of the unit vectors from the head to the palms. The motion that trains USST stays within them.
MAX_BEHIND = 0.1
MAX_ABOVE = 0.3
MAX_ASIDE = 0.7
BEHIND = "behind the head"


def to_optical(axes: str, world_T_head: np.ndarray, palms_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return poses (..., 4, 4) with optical axes, and palms (..., 2, 3), both in a right-handed world."""
    world_T_optical = world_T_head @ HEAD_T_OPTICAL[axes]
    if axes == LEFT_HANDED_AXES:
        return MIRROR @ world_T_optical, palms_m * MIRROR.diagonal()[:3]
    return world_T_optical, palms_m


def palm_directions(world_T_optical: np.ndarray, palms_m: np.ndarray) -> np.ndarray:
    """Unit vectors (N, 3) from the head, along its axes, to each palm that is known."""
    from_head_m = untransform_each(world_T_optical[..., None, :, :], palms_m).reshape(-1, 3)
    return unit(from_head_m[np.isfinite(from_head_m).all(1)])


def misplacement(mean_direction: np.ndarray) -> str:
    """Where hands in this mean direction are, if no wearer keeps them there. Empty if they are where hands belong."""
    right, down, forward = mean_direction
    if forward < -MAX_BEHIND:
        return BEHIND
    if down < -MAX_ABOVE:
        return "above the head"
    if abs(right) > MAX_ASIDE:
        return "to one side of the head"
    return ""


def misplacement_message(axes: str, mean_direction: np.ndarray) -> str:
    """Empty if the axes fit. `mean_direction` is along the optical axes that `axes` gave."""
    where = misplacement(mean_direction)
    if not where:
        return ""
    fitting = fitting_axes(HEAD_T_OPTICAL[axes][:3, :3] @ mean_direction)
    if fitting:
        return f"with {axes} axes, the hands are {where}; {' or '.join(fitting)} would fit"
    # No other axes do better, so hands above or aside are taken to be there.
    return f"with {axes} axes, the hands are {where}; check the head's orientation" if where == BEHIND else ""


def fitting_axes(mean_direction: np.ndarray) -> list[str]:
    """The axes that put the hands where they belong, from their mean direction along the tracker's own axes."""
    return [name for name, matrix in HEAD_T_OPTICAL.items() if not misplacement(mean_direction @ matrix[:3, :3])]
