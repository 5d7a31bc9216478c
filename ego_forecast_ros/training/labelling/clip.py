"""Label one clip: palm tracks in the image and the world, masks, and head motion."""

from collections.abc import Sequence

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.geometry.poses import transform_each
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.head_motion import background_flow
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.threads import map_ahead
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ
from ego_forecast_ros.support.windows import resample, true_runs
from ego_forecast_ros.training.labelling.tracks import blend_tracks, repair_depth

HEAD_FLOW_SIZE = (16, 12)


def label_clip(frames: Sequence[Frame], seen: Sequence[Tracking]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return which frame to show at each thirtieth of a second, and the labels at those times."""
    size = frames[0].size
    masks = np.array([tracking.mask_inputs.hands.mask(INPUT_SIZE) for tracking in seen])
    greys = [shrink(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), INPUT_SIZE) for frame in frames]
    forward, backward = map_ahead(lambda pair: _flows(*pair), [(greys[:-1], greys[1:]), (greys[1:], greys[:-1])])
    detected_px = rescale_px(np.array([tracking.palms_px for tracking in seen]), size, INPUT_SIZE)
    tracks_px = [blend_tracks(detected_px[:, hand], forward, backward, masks == hand + 1) for hand in (0, 1)]
    palms_px = rescale_px(np.stack(tracks_px, 1), INPUT_SIZE, size)
    poses = np.array([np.full((4, 4), np.nan) if t.world_T_camera is None else t.world_T_camera for t in seen])
    palms_m = transform_each(poses[:, None], _lift(palms_px, frames, seen))

    stamps_ns = np.array([frame.stamp_ns for frame in frames])
    steps = np.diff(stamps_ns) * STEP_HZ / NS_PER_S
    flow = background_flow(forward.transpose(0, 3, 1, 2), (masks[:-1, None] > 0).astype(np.float32), HEAD_FLOW_SIZE)
    flow *= (GRID_SIZE[0] / INPUT_SIZE[0] / steps)[:, None, None, None]
    times_s = np.arange(round(steps.sum()) + 1) / STEP_HZ
    wanted_ns = stamps_ns[0] + (times_s * NS_PER_S).astype(np.int64)
    shown = abs(stamps_ns - wanted_ns[:, None]).argmin(1)
    return shown, {
        "t": times_s,
        "palms_px": resample(stamps_ns, palms_px, wanted_ns),
        "hands": resample(stamps_ns, palms_m, wanted_ns),
        "world_T_head": _rigid(resample(stamps_ns, poses, wanted_ns)),
        "masks": masks[shown],
        "head_flow": resample(stamps_ns[1:], flow, wanted_ns),
    }


def _flows(sources: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    return np.array([flow.calc(a, b, None) for a, b in zip(sources, targets, strict=True)])  # type: ignore[call-overload]


def _lift(palms_px: np.ndarray, frames: Sequence[Frame], seen: Sequence[Tracking]) -> np.ndarray:
    """Return palms (N, 2, 3) in each frame's own camera."""
    depths_m, rays = np.full(palms_px.shape[:2], np.nan), np.full((len(frames), 2, 3), np.nan)
    for n, (frame, tracking) in enumerate(zip(frames, seen, strict=True)):
        if frame.depth_m is not None and frame.intrinsics is not None:
            depths_m[n] = palms_in_camera(palms_px[n], tracking.hand_mask, frame.depth_m, frame.intrinsics)[:, 2]
            rays[n] = frame.intrinsics.rays(palms_px[n])
    for hand in (0, 1):
        for stretch in true_runs(~np.isnan(palms_px[:, hand, 0])):
            depths_m[stretch, hand] = repair_depth(depths_m[stretch, hand])
    return rays * depths_m[..., None]


def _rigid(poses: np.ndarray) -> np.ndarray:
    """Interpolation shrinks a rotation slightly; take the nearest true one."""
    known = ~np.isnan(poses[:, 0, 0])
    left, _, right = np.linalg.svd(poses[known, :3, :3])
    poses[known, :3, :3] = left @ right
    return poses
