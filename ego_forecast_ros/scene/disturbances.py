"""What misleads odometry, added to rendered frames: boards, belts, passers-by, a covered lens and a blank wall."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector, transform
from ego_forecast_ros.scene import textures
from ego_forecast_ros.scene.canvas import Canvas, Panel
from ego_forecast_ros.scene.motion import SEATED_TABLE_TOP_M, Posture
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.scene import DEPTH_NOISE_AT_1_M, Truth
from ego_forecast_ros.scene.trials import RESTING

# Takes the time in seconds, a frame and its truth, and returns the frame as the camera would then see it.
Disturbance = Callable[[float, Frame, Truth], Frame]

PRINT_SIDE_PX = 512
PRINT_CELLS = 48  # along each side: more corners than the room has, so that a print outvotes it
BOARD_LIFT_S = 0.8
BELT_LENGTH_M = 1.7
BELT_CENTRE_M = SEATED_TABLE_TOP_M + 0.004 * UP  # just clear of the table top and of a marker on it
PERSON_HEIGHT_M = 1.8
GRAIN_LEVELS = 2.0


def progress(time_s: float, start_s: float, duration_s: float) -> float:
    """Rises smoothly from 0 to 1."""
    fraction = min(max((time_s - start_s) / duration_s, 0), 1)
    return fraction * fraction * (3 - 2 * fraction)


def stepping(step_m: tuple[float, float, float], start_s: float, duration_s: float) -> Callable[[float], Posture]:
    """The wearer stands at the table, takes one step without turning, and stands again."""

    def posture_at(time_s: float) -> Posture:
        offset_m = progress(time_s, start_s, duration_s) * np.array(step_m)
        world_T_head = pose_from(np.eye(3), offset_m) @ RESTING.world_T_head
        return RESTING._replace(world_T_head=world_T_head, palms_m=RESTING.palms_m + offset_m + 0.1 * UP)

    return posture_at


def carried_board(view_fraction: float, distance_m: float, lifted_s: float, seed: int = 0) -> Disturbance:
    """A printed board rises into the middle of the view at `lifted_s`, and then moves with the head."""
    texture = _print(seed)

    def disturb(time_s: float, frame: Frame, truth: Truth) -> Frame:
        assert frame.intrinsics
        view_m = distance_m * np.array(frame.size) / (frame.intrinsics.fx, frame.intrinsics.fy)
        width_m, height_m = view_m * view_fraction**0.5
        lowered_m = view_m[1] * (1 - progress(time_s, lifted_s, BOARD_LIFT_S))
        corner_m = transform(truth.world_T_camera, np.array([-width_m / 2, lowered_m - height_m / 2, distance_m]))
        right, down, _ = truth.world_T_camera[:3, :3].T
        return _draw(frame, truth, Panel(corner_m, width_m * right, height_m * down, texture))

    return disturb


def conveyor(
    speed_m_s: float,
    width_m: float,
    start_s: float,
    heading_rad: float = 0.0,
    centre_m: np.ndarray = BELT_CENTRE_M,
    seed: int = 0,
) -> Disturbance:
    """A level, printed belt that runs from `start_s`. With no heading it runs to the wearer's right."""
    texture = _print(seed)
    along, _, across = rotation_from_vector(heading_rad * UP).T
    corner_m = centre_m - (BELT_LENGTH_M * along + width_m * across) / 2
    size_px = (PRINT_SIDE_PX, round(PRINT_SIDE_PX * width_m / BELT_LENGTH_M))

    def disturb(time_s: float, frame: Frame, truth: Truth) -> Frame:
        travel_px = speed_m_s * max(time_s - start_s, 0) / BELT_LENGTH_M * PRINT_SIDE_PX
        shift = np.array([[1, 0, travel_px % PRINT_SIDE_PX], [0, 1, 0]])
        moved = cv2.warpAffine(texture, shift, size_px, borderMode=cv2.BORDER_WRAP)
        return _draw(frame, truth, Panel(corner_m, BELT_LENGTH_M * along, width_m * across, moved))

    return disturb


def passer_by(speed_m_s: float, distance_m: float, width_m: float, passes_s: float, seed: int = 0) -> Disturbance:
    """An upright, printed figure crosses `distance_m` in front of the seat, and is straight ahead at `passes_s`."""
    texture = _print(seed)[:, : round(PRINT_SIDE_PX * width_m / PERSON_HEIGHT_M)]

    def disturb(time_s: float, frame: Frame, truth: Truth) -> Frame:
        corner_m = np.array([speed_m_s * (time_s - passes_s) - width_m / 2, PERSON_HEIGHT_M, -distance_m])
        return _draw(frame, truth, Panel(corner_m, np.array([width_m, 0, 0]), -PERSON_HEIGHT_M * UP, texture))

    return disturb


def covered_lens(start_s: float, end_s: float) -> Disturbance:
    """The image is dark, and there is no depth."""
    return _featureless(start_s, end_s, grey_level=4, depth_m=0.0)


def blank_wall(start_s: float, end_s: float) -> Disturbance:
    """The image is evenly bright, and the depth is flat."""
    return _featureless(start_s, end_s, grey_level=190, depth_m=0.8)


def _featureless(start_s: float, end_s: float, grey_level: int, depth_m: float) -> Disturbance:
    def disturb(time_s: float, frame: Frame, _truth: Truth) -> Frame:
        if not start_s <= time_s < end_s:
            return frame
        rgb = np.full_like(frame.rgb, grey_level)
        rgb, noisy_m = _with_noise(rgb, np.full(rgb.shape[:2], depth_m, np.float32), frame.stamp_ns)
        return replace(frame, rgb=rgb, depth_m=noisy_m)

    return disturb


def _print(seed: int) -> np.ndarray:
    """Squares of random colours."""
    cells = np.random.default_rng(seed).integers(20, 235, (PRINT_CELLS, PRINT_CELLS, 3), np.uint8)
    squares = cv2.resize(cells, (PRINT_SIDE_PX, PRINT_SIDE_PX), interpolation=cv2.INTER_NEAREST)
    return cv2.blur(squares, (3, 3))


def _draw(frame: Frame, truth: Truth, panel: Panel) -> Frame:
    """Add a panel wherever it is in front of the scene."""
    assert frame.intrinsics
    assert frame.depth_m is not None
    canvas = Canvas(frame.intrinsics, frame.size, truth.world_T_camera)
    canvas.draw_panel(panel)
    in_front = canvas.depth_m < truth.depth_m
    rgb, depth_m = _with_noise(canvas.rgb, np.where(in_front, canvas.depth_m, np.float32(0)), frame.stamp_ns)
    rgb = cv2.copyTo(rgb, in_front.view(np.uint8), frame.rgb.copy())
    return replace(frame, rgb=rgb, depth_m=np.where(in_front, depth_m, frame.depth_m))


def _with_noise(rgb: np.ndarray, depth_m: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    height, width = depth_m.shape
    noise = textures.noise(rng, (width, height), (width // 3, height // 3))
    grain = cv2.merge([GRAIN_LEVELS * noise[::-1]] * 3)
    return cv2.add(rgb, grain, dtype=cv2.CV_8U), depth_m + DEPTH_NOISE_AT_1_M * depth_m * depth_m * noise
