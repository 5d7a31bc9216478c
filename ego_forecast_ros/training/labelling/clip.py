"""Label one clip: palm tracks in the image and the world, masks, and head motion."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.geometry.poses import transform_each
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.hands.finder import Hands
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.head_motion import background_flow
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.threads import parallel_map
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ
from ego_forecast_ros.support.windows import resample, true_runs
from ego_forecast_ros.training.labelling.tracks import blend_tracks, repair_depth

HEAD_FLOW_SIZE = (16, 12)
FLOW_REFINEMENTS = 1  # the preset's five take twice as long, and track rendered palms no better


def label_clip(frames: Sequence[Frame], trackings: Sequence[Tracking]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the index of the frame to show at each thirtieth of a second, and the labels at those times."""
    size = frames[0].size
    masks = np.array([hands_of(tracking).mask(INPUT_SIZE) for tracking in trackings])
    greys = [shrink(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), INPUT_SIZE) for frame in frames]
    directions = [(greys[:-1], greys[1:]), (greys[1:], greys[:-1])]
    forward, backward = parallel_map(lambda direction: _dense_flows(*direction), directions)

    detected_px = rescale_px(np.array([tracking.palms_px for tracking in trackings]), size, INPUT_SIZE)
    tracks_px = [blend_tracks(detected_px[:, hand], forward, backward, masks == hand + 1) for hand in (0, 1)]
    palms_px = rescale_px(np.stack(tracks_px, axis=1), INPUT_SIZE, size)
    world_T_camera = np.array([_pose_or_nan(tracking) for tracking in trackings])
    palms_m = transform_each(world_T_camera[:, None], _back_project(palms_px, frames, trackings))

    stamps_ns = np.array([frame.stamp_ns for frame in frames])
    intervals_steps = np.diff(stamps_ns) * STEP_HZ / NS_PER_S
    times_s = np.arange(round(intervals_steps.sum()) + 1) / STEP_HZ
    step_stamps_ns = stamps_ns[0] + (times_s * NS_PER_S).astype(np.int64)
    nearest_frames = abs(stamps_ns - step_stamps_ns[:, None]).argmin(1)
    return nearest_frames, {
        "t": times_s,
        "palms_px": resample(stamps_ns, palms_px, step_stamps_ns),
        "hands": resample(stamps_ns, palms_m, step_stamps_ns),
        "world_T_head": _orthonormalise(resample(stamps_ns, world_T_camera, step_stamps_ns)),
        "masks": masks[nearest_frames],
        "head_flow": resample(stamps_ns[1:], _head_flow(forward, masks, intervals_steps), step_stamps_ns),
    }


def hands_of(tracking: Tracking) -> Hands:
    assert tracking.mask_inputs, "it must come from an image"
    return tracking.mask_inputs.hands


def _dense_flows(sources: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
    dis: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(1)
    dis.setVariationalRefinementIterations(FLOW_REFINEMENTS)
    return np.array([dis.calc(source, target, None) for source, target in zip(sources, targets, strict=True)])


def _pose_or_nan(tracking: Tracking) -> np.ndarray:
    return np.full((4, 4), np.nan) if tracking.world_T_camera is None else tracking.world_T_camera


def _head_flow(forward: np.ndarray, masks: np.ndarray, intervals_steps: np.ndarray) -> np.ndarray:
    """The background's flow between consecutive frames, in cells of the segmenter's grid per step."""
    # Pooling each frame to the segmenter's grid first costs a fraction of pooling the whole clip at full size.
    either_hand = np.array([shrink((mask > 0).astype(np.float32), GRID_SIZE) for mask in masks[:-1]])
    on_grid = np.array([shrink(flow, GRID_SIZE) for flow in forward])
    flow = background_flow(on_grid.transpose(0, 3, 1, 2), either_hand[:, None], HEAD_FLOW_SIZE)
    cells_per_px = GRID_SIZE[0] / INPUT_SIZE[0]
    flow *= (cells_per_px / intervals_steps)[:, None, None, None]
    return flow


def _back_project(palms_px: np.ndarray, frames: Sequence[Frame], trackings: Sequence[Tracking]) -> np.ndarray:
    """Return palms (N, 2, 3) in each frame's own camera."""
    depths_m = np.full((len(frames), 2), np.nan)
    rays = np.full((len(frames), 2, 3), np.nan)
    for index, (frame, tracking) in enumerate(zip(frames, trackings, strict=True)):
        if frame.depth_m is not None and frame.intrinsics is not None:
            palms_m = palms_in_camera(palms_px[index], tracking.hand_mask, frame.depth_m, frame.intrinsics)
            depths_m[index] = palms_m[:, 2]
            rays[index] = frame.intrinsics.rays(palms_px[index])
    for hand in (0, 1):
        tracked = ~np.isnan(palms_px[:, hand, 0])
        for span in true_runs(tracked):
            depths_m[span, hand] = repair_depth(depths_m[span, hand])
    return rays * depths_m[..., None]


def _orthonormalise(poses: np.ndarray) -> np.ndarray:
    """Linear interpolation shrinks a rotation matrix slightly. Replace each, in place, with the nearest rotation."""
    known = ~np.isnan(poses[:, 0, 0])
    left, _, right = np.linalg.svd(poses[known, :3, :3])
    poses[known, :3, :3] = left @ right
    return poses
