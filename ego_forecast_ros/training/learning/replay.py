"""Run forecasters over stored footage as they would have run live: from a cold start, and learning as they go.

Each replay yields sums for every scored frame, with the frame's time.
"""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from ego_forecast_ros.evaluation.metrics import TRUE_MASK_THRESHOLD, count_pixels, displacement_errors
from ego_forecast_ros.images.evidence import ImageEvidence
from ego_forecast_ros.masks.features import MASK_THRESHOLD, PastFeatures
from ego_forecast_ros.masks.forecaster import RealtimeMasks
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS, NS_PER_S, STEP_HZ, STEP_NS
from ego_forecast_ros.training.footage import Clip, chunks
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.realtime import has_visual_branch
from ego_forecast_ros.trajectories.surroundings import UNKNOWN
from ego_forecast_ros.trajectories.types import CHI2_95, squared_mahalanobis

# The next frame's horizon is left out, because a camera slower than 30 Hz has no frame there.
SCORED_HORIZONS = [1, 2]
SCORED_STEPS = [MASK_HORIZON_STEPS[horizon] for horizon in SCORED_HORIZONS]

Networks = dict[str, Network]
Sums = Iterator[tuple[float, np.ndarray]]


def replay_palms(clips: list[Clip], networks: Networks) -> Sums:
    """Yield the forecast's ADE and that of holding still, summed over the hands that stay in view."""
    evidence = ImageEvidence()
    for start_s, clip in _in_sequence(clips):
        forecaster = ImageForecaster(networks["usst_image"])
        palms = clip.palms
        for elapsed_ns, row in _rows(clip):
            offsets = forecaster.step(elapsed_ns, row["palms"].astype(np.float64), None, evidence)
            if (outcomes := _outcomes(palms, elapsed_ns)) is not None:
                outcomes = outcomes - row["palms"][:, None]
                is_scored = np.isfinite(outcomes).all((1, 2))
                yield start_s + elapsed_ns / NS_PER_S, _ades(offsets[is_scored], outcomes[is_scored])


def replay_world(clips: list[Clip], networks: Networks) -> Sums:
    """Yield the two ADEs as for palms, then how many of the outcomes lie in their regions, and how many there are."""
    forecaster = TrajectoryForecaster(network=networks["usst"])
    for start_s, clip in _in_sequence(clips):
        forecaster.restart()
        palms_m = clip.at_steps("palms_m")
        for frame, (elapsed_ns, row) in zip(clip.frames, _rows(clip), strict=True):
            around_m = clip.footage.surroundings_m(frame) if has_visual_branch(networks["usst"]) else UNKNOWN
            forecast = forecaster.step(elapsed_ns, row["world_T_camera"], row["palms_m"], surroundings_m=around_m)
            if (outcomes_m := _outcomes(palms_m, elapsed_ns)) is not None:
                errors_m = outcomes_m - forecast.positions_m
                is_scored = np.isfinite(errors_m).all((1, 2))
                present_m = row["palms_m"][is_scored, None]
                ades_m = _ades(forecast.positions_m[is_scored] - present_m, outcomes_m[is_scored] - present_m)
                is_covered = squared_mahalanobis(errors_m[is_scored], forecast.covariances_m2[is_scored]) <= CHI2_95[3]
                yield start_s + elapsed_ns / NS_PER_S, np.append(ades_m, [is_covered.sum(), is_covered.size])


def replay_masks(clips: list[Clip], networks: Networks) -> Sums:
    """Yield `count_pixels` (2, SCORED_STEPS, 3), of the forecast and of the mask left in place."""
    evidence = ImageEvidence()
    for start_s, clip in _in_sequence(clips):
        in_image = ImageForecaster(networks["usst_image"])
        past = PastFeatures()
        masks = RealtimeMasks(networks["egogan"])
        stamps_ns = clip.column("stamp_ns")
        times_ns = stamps_ns - stamps_ns[0]
        scored_frames = clip.key_frames()
        for frame, (elapsed_ns, row) in zip(clip.frames, _rows(clip), strict=True):
            features = clip.footage.features(frame)
            offsets = in_image.step(elapsed_ns, row["palms"].astype(np.float64), None, evidence)
            forecast = masks.forecast(elapsed_ns, past.add(elapsed_ns, features), features[:2], offsets, evidence)
            if frame in scored_frames:
                later = [clip.frames[_nearest(times_ns, elapsed_ns + step * STEP_NS)] for step in SCORED_STEPS]
                outcomes = np.array([_either_hand(clip.footage.features(index)) for index in later])
                marked = forecast[SCORED_HORIZONS].sum(1) >= MASK_THRESHOLD
                counts = [count_pixels(mask, outcomes) for mask in (marked, _either_hand(features))]
                yield start_s + elapsed_ns / NS_PER_S, np.array(counts)


def store_palm_offsets(clips: list[Clip], networks: Networks) -> None:
    """Write the palms' forecasts into the footage, as the masks will be given them live: by this network, adapted."""
    evidence = ImageEvidence()
    for clip in clips:
        forecaster = ImageForecaster(networks["usst_image"])
        for chunk in chunks(clip.frames):
            rows = clip.footage.rows(chunk).copy()
            for row in rows:
                palms = row["palms"].astype(np.float64)
                row["palm_offsets"] = forecaster.step(int(row["stamp_ns"]), palms, None, evidence)
            clip.footage.replace_rows(chunk.start, rows)


def _in_sequence(clips: list[Clip]) -> Iterator[tuple[float, Clip]]:
    """Each clip, with the time of those before it."""
    return zip(accumulate((clip.duration_s for clip in clips), initial=0.0), clips, strict=False)


def _rows(clip: Clip) -> Iterator[tuple[int, np.void]]:
    """Each row, with its time in the clip."""
    first_ns = int(clip.footage.rows(clip.frames[:1])["stamp_ns"][0])
    return ((int(row["stamp_ns"]) - first_ns, row) for row in clip.footage.each_row(clip.frames))


def _outcomes(track: np.ndarray, elapsed_ns: int) -> np.ndarray | None:
    """From both palms at each step (N, 2, D), the second (2, 30, D) that follows; None if the clip ends before it."""
    first = round(elapsed_ns * STEP_HZ / NS_PER_S) + 1
    future = track[first : first + FUTURE_STEPS]
    return future.swapaxes(0, 1) if len(future) == FUTURE_STEPS else None


def _ades(offsets: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    errors = displacement_errors(np.array([offsets, np.zeros_like(offsets)]), outcomes)
    return errors.mean(2).sum(1)


def _nearest(times_ns: np.ndarray, time_ns: int) -> int:
    after = min(int(np.searchsorted(times_ns, time_ns)), len(times_ns) - 1)
    return after if times_ns[after] - time_ns <= time_ns - times_ns[after - 1] else after - 1


def _either_hand(features: np.ndarray) -> np.ndarray:
    return features[:2].sum(0) > TRUE_MASK_THRESHOLD
