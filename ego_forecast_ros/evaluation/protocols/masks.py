"""EgoGAN's metrics: mask precision, recall and F1, and the end-point error of head motion."""

from collections import defaultdict
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.datasets.base import Dataset, MaskClip
from ego_forecast_ros.evaluation.datasets.replay import Replayed, replay
from ego_forecast_ros.evaluation.datasets.samples import clip_frames
from ego_forecast_ros.evaluation.metrics import MaskCounts
from ego_forecast_ros.evaluation.protocols.trajectories import MODEL
from ego_forecast_ros.masks import head_motion
from ego_forecast_ros.masks.features import carry, input_parts
from ego_forecast_ros.masks.forecaster import at_horizons
from ego_forecast_ros.masks.head_motion import FLOW_RANGE_PX, resize_maps
from ego_forecast_ros.networks.egogan_paper_inputs import fit_frame, normalise_video
from ego_forecast_ros.networks.shapes import PAPER_CELL_PX
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.baselines import DECAYS, extrapolate

EPE_SIZE = (7, 7)  # the paper's motion map

Rows = list[dict[str, Any]]


def score_masks(
    dataset: Dataset, split: str, segmenter: Network, usst_image: Network, egogan: Network
) -> tuple[Rows, Rows]:
    """Return rows for masks and for head motion. The baselines move the segmenter's current masks."""
    clips = dataset.mask_clips(split)
    counts: dict[str, MaskCounts] = defaultdict(MaskCounts)
    errors_px = defaultdict(list)
    for clip in progress(clips, "future masks"):
        seen, (truths, true_motion) = replay(clip, segmenter, usst_image), clip.future()
        masks, motion = _forecast(egogan, clip, seen, true_motion)
        counts[MODEL].add(at_horizons(masks.sum(1), egogan.weights.config["horizons_s"], dataset.horizons_s), truths)
        current, flow = seen.past[-1, :2], seen.past[-1, 2:]
        flow = head_motion.background_flow(flow, current.sum(0), EPE_SIZE)
        motions = {MODEL: motion} if egogan.weights.config["head_motion"] in ("gan", "regressed") else {}
        for method, decay in DECAYS.items():
            offsets = extrapolate(seen.palm_velocities, decay, FUTURE_STEPS)
            counts[method].add(carry(current, offsets, dataset.horizons_s).sum(1), truths)
            fading = decay ** np.arange(1, FUTURE_STEPS + 1)
            motions[method] = head_motion.paper_motion(np.multiply.outer(fading, flow), seen.aspect)
        for method, motion in motions.items():
            miss = resize_maps(motion, EPE_SIZE) - resize_maps(true_motion, EPE_SIZE)
            errors_px[method].append(FLOW_RANGE_PX * np.linalg.norm(miss, axis=0).mean())
    paper, strict = {m: c.paper() for m, c in counts.items()}, {m: c.strict() for m, c in counts.items()}
    mask_rows = [
        {"horizon_s": horizon_s, "protocol": protocol, "method": method, **scores[n], "clips": len(clips)}
        for n, horizon_s in enumerate(dataset.horizons_s)
        for protocol, by_method in (("paper", paper), ("strict", strict))
        for method, scores in by_method.items()
    ]
    return mask_rows, [{"method": m, "epe_px": float(np.mean(e)), "clips": len(e)} for m, e in errors_px.items()]


def _forecast(egogan: Any, clip: MaskClip, seen: Replayed, true_motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks (3, hands, h, w), and head motion in the `paper` layout."""
    if egogan.weights.preset == "realtime":
        past = [seen.past[0], *map(egogan.hold, seen.past[1:])]
        masks, motion = egogan.on_parts(input_parts(past, seen.past[-1, :2], seen.palm_offsets, egogan.weights.config))
        return masks[0], head_motion.paper_motion(head_motion.flow_from_realtime(motion[0]), seen.aspect)
    video = normalise_video(np.array([fit_frame(frame) for frame in clip_frames(clip)]))
    given = resize_maps(true_motion, (video.shape[3] // PAPER_CELL_PX, video.shape[2] // PAPER_CELL_PX))
    masks, motion = egogan(video[None], given[None])  # only the "given" variant reads it
    return masks[0], motion[0]
