"""Draw a result on its frame."""

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.result import Result
from ego_forecast_ros.trajectories.types import CHI2_95, HAND_NAMES, TrackState

HAND_COLOURS = ((60, 170, 255), (255, 225, 40))  # blue and yellow stay apart in red-green colour blindness
MAX_WIDTH_PX = 1280
RING_STEP = 5  # 0.2 s; later regions outgrow the picture
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
CIRCLE = np.array([np.cos(_angles := np.linspace(0, 2 * np.pi, 40)), np.sin(_angles)])


def draw_overlay(frame: Frame, result: Result) -> np.ndarray:
    """Return RGB: hands tinted, future masks outlined, and each palm's path with its 95% region at 0.2 s."""
    scale = min(MAX_WIDTH_PX / frame.size[0], 1)
    size = round(frame.size[0] * scale), round(frame.size[1] * scale)
    image, labels = shrink(frame.rgb, size), cv2.resize(result.hand_mask, size, interpolation=cv2.INTER_NEAREST)
    line_px = max(round(size[0] / 640), 1)

    def stroke(pixels: np.ndarray, colour: tuple[int, ...], width: int) -> None:
        points = (16 * rescale_px(pixels[np.isfinite(pixels).all(1)], frame.size, size).clip(-1e4, 1e4)).astype(
            np.int32
        )
        cv2.polylines(image, [points], False, colour, width * line_px, cv2.LINE_AA, shift=4)

    for hand, colour in enumerate(HAND_COLOURS):
        tinted = cv2.transform(image, np.column_stack([0.65 * np.eye(3), 0.35 * np.array(colour)]))
        cv2.copyTo(tinted, (labels == hand + 1).view(np.uint8), image)
    for hand, colour in enumerate(HAND_COLOURS):
        for probability, width in zip(result.future_masks[1:, hand], (2, 1), strict=True):
            region = cv2.resize(probability, size) >= MASK_THRESHOLD
            outlines = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            cv2.drawContours(image, outlines, -1, colour, width * line_px, cv2.LINE_AA)
        path_px = np.vstack([result.palms_px[hand], result.future_palms_px[hand]])
        if frame.intrinsics and result.world_T_camera is not None and result.trajectories.states[hand].has_forecast:
            future_px, ring_px = _project_forecast(result, hand, invert(result.world_T_camera), frame.intrinsics)
            path_px[1:] = future_px
            stroke(ring_px, WHITE, 1)
        stroke(path_px, BLACK, 5)
        stroke(path_px, colour, 3)
        stroke(path_px[[0, 0]], WHITE, 9)

    return _with_status(image, result.trajectories.states)


def draw_stale(overlay: np.ndarray) -> np.ndarray:
    """Return a blank picture of the same size, which says that frames have stopped."""
    return _with_status(np.full_like(overlay, 60), (TrackState.STALE,) * 2)


def status_text(states: tuple[TrackState, ...]) -> list[str]:
    labels = ("2D only, no depth" if state == TrackState.NO_DEPTH else state.label for state in states)
    return [f"{name}: {label}" for name, label in zip(HAND_NAMES, labels, strict=True)]


def _with_status(image: np.ndarray, states: tuple[TrackState, ...]) -> np.ndarray:
    line_px = max(round(image.shape[1] / 640), 1)
    image[: 22 * line_px] //= 3
    for hand, (text, colour) in enumerate(zip(status_text(states), HAND_COLOURS, strict=True)):
        origin = (6 * line_px + hand * image.shape[1] // 2, 16 * line_px)
        cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5 * line_px, colour, line_px, cv2.LINE_AA)
    return image


def _project_forecast(
    result: Result, hand: int, camera_T_world: np.ndarray, intrinsics: Intrinsics
) -> tuple[np.ndarray, np.ndarray]:
    """Return the 3D path, and the outline of its 95% region, as the current camera sees them."""
    path_m = transform(camera_T_world, result.trajectories.positions_m[hand])
    rotation, centre_m = camera_T_world[:3, :3], path_m[RING_STEP]
    flatten = np.column_stack([np.eye(2), -centre_m[:2] / max(centre_m[2], 1e-3)]) @ rotation
    across_m2 = flatten @ result.trajectories.covariances_m2[hand, RING_STEP] @ flatten.T
    ring_m = centre_m + np.pad((np.linalg.cholesky(CHI2_95[3] * across_m2) @ CIRCLE).T, ((0, 0), (0, 1)))
    return intrinsics.project(path_m), intrinsics.project(ring_m)
