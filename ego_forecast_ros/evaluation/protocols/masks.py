"""EgoGAN's protocol: precision, recall and F1 of future masks, and the end-point error (EPE) of head motion."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.baselines import BASELINES, baseline_masks
from ego_forecast_ros.evaluation.datasets.base import Dataset, MaskClip
from ego_forecast_ros.evaluation.datasets.replay import ClipPerception, replay
from ego_forecast_ros.evaluation.datasets.samples import clip_frames
from ego_forecast_ros.evaluation.metrics import MaskCounts
from ego_forecast_ros.evaluation.protocols.trajectories import MODEL, Rows
from ego_forecast_ros.masks import head_motion
from ego_forecast_ros.masks.features import input_parts
from ego_forecast_ros.masks.forecaster import at_horizons
from ego_forecast_ros.masks.head_motion import FLOW_RANGE_PX, resize_maps
from ego_forecast_ros.networks.egogan_paper_inputs import fit_frame, normalise_video
from ego_forecast_ros.networks.shapes import PAPER_CELL_PX
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.baselines import DECAYS

EPE_SIZE = (7, 7)  # the paper's motion map
FORECAST_HEAD_MOTIONS = ("gan", "regressed")  # the other variants are given the head's motion, or have none


def score_masks(
    dataset: Dataset, split: str, hand_networks: Sequence[Network], usst_image: Network, egogan: Network
) -> tuple[Rows, Rows]:
    """Return rows for masks and for head motion. The baselines move the segmenter's current masks."""
    config = egogan.weights.config
    clips = dataset.mask_clips(split)
    counts: dict[str, MaskCounts] = defaultdict(MaskCounts)
    errors_px = defaultdict(list)
    for clip in progress(clips, "future masks"):
        seen = replay(clip, hand_networks, usst_image)
        true_masks, true_motion = clip.future()
        masks, motion = forecast_clip(egogan, clip, seen, true_motion)

        counts[MODEL].add(at_horizons(masks.sum(1), config["horizons_s"], dataset.horizons_s), true_masks)
        shifted_masks = baseline_masks(seen.current_masks, seen.palm_velocities, dataset.horizons_s)
        for method, shifted in zip(BASELINES, shifted_masks, strict=True):
            counts[method].add(shifted, true_masks)

        if config["head_motion"] in FORECAST_HEAD_MOTIONS:
            errors_px[MODEL].append(_end_point_error_px(motion, true_motion))
        for method, extrapolated in _baseline_motions(seen).items():
            errors_px[method].append(_end_point_error_px(extrapolated, true_motion))

    motion_rows = [
        {"method": method, "epe_px": float(np.mean(errors)), "clips": len(errors)}
        for method, errors in errors_px.items()
    ]
    return _mask_rows(counts, dataset, len(clips)), motion_rows


def forecast_clip(
    egogan: Any, clip: MaskClip, seen: ClipPerception, true_motion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks (3, hands, h, w), and head motion in the `paper` layout."""
    if egogan.weights.preset == "realtime":
        past = [seen.past[0], *map(egogan.hold, seen.past[1:])]
        inputs = input_parts(past, seen.current_masks, seen.palm_offsets, egogan.weights.config)
        masks, motion = egogan.on_parts(inputs)
        return masks[0], head_motion.paper_motion(head_motion.flow_from_realtime(motion[0]), seen.aspect)
    video = normalise_video(np.array([fit_frame(frame) for frame in clip_frames(clip)]))
    height, width = video.shape[2:]
    given_motion = resize_maps(true_motion, (width // PAPER_CELL_PX, height // PAPER_CELL_PX))
    masks, motion = egogan(video[None], given_motion[None])  # only the "given" variant reads the true motion
    return masks[0], motion[0]


def _baseline_motions(seen: ClipPerception) -> dict[str, np.ndarray]:
    """The background's latest flow, continued with each baseline's decay, in the `paper` layout."""
    flow = head_motion.background_flow(seen.current_flow, seen.current_masks.sum(0), EPE_SIZE)
    steps = np.arange(1, FUTURE_STEPS + 1)
    return {
        method: head_motion.paper_motion(np.multiply.outer(decay**steps, flow), seen.aspect)
        for method, decay in DECAYS.items()
    }


def _end_point_error_px(motion: np.ndarray, true_motion: np.ndarray) -> float:
    difference = resize_maps(motion, EPE_SIZE) - resize_maps(true_motion, EPE_SIZE)
    return FLOW_RANGE_PX * np.linalg.norm(difference, axis=0).mean()


def _mask_rows(counts: dict[str, MaskCounts], dataset: Dataset, clips: int) -> Rows:
    scores = {("paper", method): pixels.paper() for method, pixels in counts.items()}
    scores |= {("strict", method): pixels.strict() for method, pixels in counts.items()}
    return [
        {"horizon_s": horizon_s, "protocol": protocol, "method": method, **by_horizon[horizon], "clips": clips}
        for horizon, horizon_s in enumerate(dataset.horizons_s)
        for (protocol, method), by_horizon in scores.items()
    ]
