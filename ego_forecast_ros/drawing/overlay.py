"""Draw a result on its frame."""

import cv2
import numpy as np

from ego_forecast_ros.drawing.canvas import BLACK, DARKENING, FONT, WHITE, Canvas, line_width_px
from ego_forecast_ros.drawing.legend import Key, Mark, draw_legend
from ego_forecast_ros.drawing.outlines import capsule_outline, region_outline
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.support.timing import MASK_HORIZONS_S, OFFSETS_S, STEP_HZ
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState
from ego_forecast_ros.workspace.body import ARM_PARTS

HAND_COLOURS = ((60, 170, 255), (255, 225, 40))  # blue and yellow stay apart in red-green colour blindness
CAPSULE_COLOUR = (0, 230, 160)
FAULT_COLOUR = (255, 120, 120)
STALE_GREY = 60
RING_STEP = 5  # 0.2 s; later regions outgrow the picture
BAR_HEIGHT_PX, TEXT_BASELINE_PX, TEXT_INDENT_PX, TEXT_SCALE = 22, 16, 6, 0.5

MARKED_STEPS = (30, 15)  # of a path. Where two marks would crowd each other, only the first is drawn
MIN_MARK_SPACING_PX = 16
MARK_PX = 8
PALM_PX = 9
EITHER_HAND = (225, 225, 225)  # stands for both hands' colours in the legend
LEGEND = (
    Key(Mark.PATCH, EITHER_HAND, "hand now"),
    Key(Mark.THICK_OUTLINE, EITHER_HAND, f"hand in {MASK_HORIZONS_S[1]:g} s"),
    Key(Mark.THIN_OUTLINE, EITHER_HAND, f"hand in {MASK_HORIZONS_S[2]:g} s"),
    Key(Mark.THIN_OUTLINE, CAPSULE_COLOUR, "arm's capsules"),
    Key(Mark.PATH, EITHER_HAND, "forecast path"),
    Key(Mark.RING, WHITE, f"95% at {OFFSETS_S[RING_STEP]:g} s"),
)


def draw_overlay(frame: Frame, result: Result) -> np.ndarray:
    """Return RGB: hands tinted, arms' capsules and future masks outlined, and each palm's path with a 95% region."""
    canvas = Canvas.of(frame)
    canvas.tint(result.hand_mask, HAND_COLOURS)
    for hand, colour in enumerate(HAND_COLOURS):
        if frame.intrinsics and result.world_T_camera is not None:
            camera_T_world = invert(result.world_T_camera)
            _draw_arm(canvas, result, hand, camera_T_world, frame.intrinsics)
            if result.trajectories.states[hand].has_forecast:
                _draw_region(canvas, result, hand, camera_T_world, frame.intrinsics)
        canvas.contour(result.future_masks[1, hand], colour, width=2)
        canvas.contour(result.future_masks[2, hand], colour, width=1)
    paths_px = forecast_paths_px(frame, result)
    for path_px, colour in zip(paths_px, HAND_COLOURS, strict=True):
        canvas.line(path_px, BLACK, width=5)
        canvas.line(path_px, colour, width=3)
    draw_time_marks(canvas, paths_px)
    draw_legend(canvas.image, LEGEND)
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


def forecast_paths_px(frame: Frame, result: Result) -> np.ndarray:
    """Each palm and its next second (2, 31, 2): the 3D forecast as this camera sees it, or failing that the 2D."""
    paths_px = np.concatenate([result.palms_px[:, None], result.future_palms_px], 1)
    for hand, state in enumerate(result.trajectories.states):
        if state.has_forecast and frame.intrinsics and result.world_T_camera is not None:
            path_m = transform(invert(result.world_T_camera), result.trajectories.positions_m[hand])
            paths_px[hand, 1:] = frame.intrinsics.project(path_m)
    return paths_px


def draw_time_marks(canvas: Canvas, paths_px: np.ndarray) -> None:
    """Mark each palm, and where its path is at the `MARKED_STEPS`."""
    for path_px, colour in zip(paths_px, HAND_COLOURS, strict=True):
        canvas.dots(path_px[:1], WHITE, PALM_PX)
        marked = [0]
        for step in MARKED_STEPS:
            if canvas.distances_px(path_px[marked], path_px[step]).min() >= MIN_MARK_SPACING_PX:
                marked.append(step)
                canvas.dots(path_px[[step]], colour, MARK_PX)
                canvas.label(f"{step / STEP_HZ:g} s", path_px[step], colour, avoided_px=path_px)


def _draw_arm(canvas: Canvas, result: Result, hand: int, camera_T_world: np.ndarray, intrinsics: Intrinsics) -> None:
    if result.body:
        for part in ARM_PARTS[hand]:
            ends_m = transform(camera_T_world, result.body.ends_m[part])
            canvas.line(intrinsics.project(capsule_outline(ends_m, result.body.radii_m[part])), CAPSULE_COLOUR, width=1)


def _draw_region(canvas: Canvas, result: Result, hand: int, camera_T_world: np.ndarray, intrinsics: Intrinsics) -> None:
    """Draw the 95% region as the current camera sees it."""
    centre_m = transform(camera_T_world, result.trajectories.positions_m[hand, RING_STEP])
    rotation = camera_T_world[:3, :3]
    covariance_m2 = rotation @ result.trajectories.covariances_m2[hand, RING_STEP] @ rotation.T
    canvas.line(intrinsics.project(region_outline(centre_m, covariance_m2)), WHITE, width=1)


def _write_bar(image: np.ndarray, row: int, texts: list[str], colours: tuple[tuple[int, ...], ...]) -> None:
    """Darken a strip at the top of the picture, and write the texts side by side on it."""
    line_px = line_width_px(image)
    top = row * BAR_HEIGHT_PX * line_px
    image[top : top + BAR_HEIGHT_PX * line_px] //= DARKENING
    for column, (text, colour) in enumerate(zip(texts, colours, strict=True)):
        origin = (TEXT_INDENT_PX * line_px + column * image.shape[1] // len(texts), top + TEXT_BASELINE_PX * line_px)
        cv2.putText(image, text, origin, FONT, TEXT_SCALE * line_px, colour, line_px, cv2.LINE_AA)
