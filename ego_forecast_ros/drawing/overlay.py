"""Draw a result on its frame."""

import cv2
import numpy as np

from ego_forecast_ros.drawing.outlines import capsule_outline, region_outline
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState
from ego_forecast_ros.workspace.body import ARM_PARTS

HAND_COLOURS = ((60, 170, 255), (255, 225, 40))  # blue and yellow stay apart in red-green colour blindness
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
CAPSULE_COLOUR = (0, 230, 160)
FAULT_COLOUR = (255, 120, 120)
STALE_GREY = 60
TINT_OPACITY = 0.35
MAX_WIDTH_PX = 1280
NOMINAL_WIDTH_PX = 640  # lines and text are scaled up from their sizes at this width
RING_STEP = 5  # 0.2 s; later regions outgrow the picture
SUBPIXEL_BITS = 4
MAX_COORDINATE_PX = 1e4  # keeps points far outside the picture within OpenCV's integers
BAR_HEIGHT_PX, TEXT_BASELINE_PX, TEXT_INDENT_PX, TEXT_SCALE = 22, 16, 6, 0.5


class _Canvas:
    """The frame at the overlay's size. It is drawn on in the frame's own pixels."""

    def __init__(self, frame: Frame) -> None:
        scale = min(MAX_WIDTH_PX / frame.size[0], 1)
        self.size = round(frame.size[0] * scale), round(frame.size[1] * scale)
        self.image = shrink(frame.rgb, self.size)
        self._frame_size = frame.size
        self._line_px = _line_px(self.image)

    def tint(self, labels: np.ndarray) -> None:
        labels = cv2.resize(labels, self.size, interpolation=cv2.INTER_NEAREST)
        for hand, colour in enumerate(HAND_COLOURS):
            blend = np.column_stack([(1 - TINT_OPACITY) * np.eye(3), TINT_OPACITY * np.array(colour)])
            cv2.copyTo(cv2.transform(self.image, blend), (labels == hand + 1).view(np.uint8), self.image)

    def contour(self, probability: np.ndarray, colour: tuple[int, ...], width: int) -> None:
        region = cv2.resize(probability, self.size) >= MASK_THRESHOLD
        outlines = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(self.image, outlines, -1, colour, width * self._line_px, cv2.LINE_AA)

    def line(self, pixels: np.ndarray, colour: tuple[int, ...], width: int) -> None:
        pixels = rescale_px(pixels[np.isfinite(pixels).all(1)], self._frame_size, self.size)
        points = (2**SUBPIXEL_BITS * pixels.clip(-MAX_COORDINATE_PX, MAX_COORDINATE_PX)).astype(np.int32)
        cv2.polylines(self.image, [points], False, colour, width * self._line_px, cv2.LINE_AA, SUBPIXEL_BITS)


def draw_overlay(frame: Frame, result: Result) -> np.ndarray:
    """Return RGB: hands tinted, arms' capsules and future masks outlined, and each palm's path with a 95% region."""
    canvas = _Canvas(frame)
    canvas.tint(result.hand_mask)
    for hand, colour in enumerate(HAND_COLOURS):
        path_px = np.vstack([result.palms_px[hand], result.future_palms_px[hand]])
        if frame.intrinsics and result.world_T_camera is not None:
            camera_T_world = invert(result.world_T_camera)
            _draw_arm(canvas, result, hand, camera_T_world, frame.intrinsics)
            if result.trajectories.states[hand].has_forecast:
                path_px[1:] = _draw_region(canvas, result, hand, camera_T_world, frame.intrinsics)
        canvas.contour(result.future_masks[1, hand], colour, width=2)
        canvas.contour(result.future_masks[2, hand], colour, width=1)
        canvas.line(path_px, BLACK, width=5)
        canvas.line(path_px, colour, width=3)
        canvas.line(path_px[[0, 0]], WHITE, width=9)
    _write_bar(canvas.image, 0, status_text(result.trajectories.states), HAND_COLOURS)
    if result.faults:
        _write_bar(canvas.image, 1, [fault_text(result)], (FAULT_COLOUR,))
    return canvas.image


def draw_stale(overlay: np.ndarray) -> np.ndarray:
    """Return a blank picture of the same size, which says that frames have stopped."""
    blank = np.full_like(overlay, STALE_GREY)
    _write_bar(blank, 0, status_text((TrackState.STALE,) * 2), HAND_COLOURS)
    return blank


def status_text(states: tuple[TrackState, ...]) -> list[str]:
    labels = ("2D only, no depth" if state == TrackState.NO_DEPTH else state.label for state in states)
    return [f"{name}: {label}" for name, label in zip(HAND_NAMES, labels, strict=True)]


def fault_text(tracking: Tracking) -> str:
    return "; ".join(fault.cause.value for fault in tracking.faults)


def _draw_arm(canvas: _Canvas, result: Result, hand: int, camera_T_world: np.ndarray, intrinsics: Intrinsics) -> None:
    if result.body:
        for part in ARM_PARTS[hand]:
            ends_m = transform(camera_T_world, result.body.ends_m[part])
            canvas.line(intrinsics.project(capsule_outline(ends_m, result.body.radii_m[part])), CAPSULE_COLOUR, width=1)


def _draw_region(
    canvas: _Canvas, result: Result, hand: int, camera_T_world: np.ndarray, intrinsics: Intrinsics
) -> np.ndarray:
    """Draw the 95% region as the current camera sees it, and return the pixels of the whole 3D path."""
    path_m = transform(camera_T_world, result.trajectories.positions_m[hand])
    rotation = camera_T_world[:3, :3]
    covariance_m2 = rotation @ result.trajectories.covariances_m2[hand, RING_STEP] @ rotation.T
    canvas.line(intrinsics.project(region_outline(path_m[RING_STEP], covariance_m2)), WHITE, width=1)
    return intrinsics.project(path_m)


def _write_bar(image: np.ndarray, row: int, texts: list[str], colours: tuple[tuple[int, ...], ...]) -> None:
    """Darken a strip at the top of the picture, and write the texts side by side on it."""
    line_px = _line_px(image)
    top = row * BAR_HEIGHT_PX * line_px
    image[top : top + BAR_HEIGHT_PX * line_px] //= 3
    for column, (text, colour) in enumerate(zip(texts, colours, strict=True)):
        origin = (TEXT_INDENT_PX * line_px + column * image.shape[1] // len(texts), top + TEXT_BASELINE_PX * line_px)
        cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, TEXT_SCALE * line_px, colour, line_px, cv2.LINE_AA)


def _line_px(image: np.ndarray) -> int:
    return max(round(image.shape[1] / NOMINAL_WIDTH_PX), 1)
