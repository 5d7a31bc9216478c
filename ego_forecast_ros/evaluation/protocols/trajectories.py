"""USST's protocol: ADE and FDE per clip, averaged over clips."""

from collections import defaultdict
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.baselines import BASELINES, baseline_paths
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.samples import TrackSample, track_samples
from ego_forecast_ros.evaluation.datasets.usst_sets import EgoPat3d, project_as_authors
from ego_forecast_ros.evaluation.metrics import ade, displacement_errors, fde
from ego_forecast_ros.geometry.poses import untransform_each
from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.networks.usst_paper_inputs import Targets, normalise_images
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.trajectories.baselines import VELOCITY_SPAN_STEPS
from ego_forecast_ros.trajectories.realtime import RealtimePredictor

MODEL = "model"
# The spaces that errors are measured in, as scores.json names them, in the order of its rows.
WORLD = "3D (m)"
PROJECTED = "2D from 3D (image shares)"
IMAGE = "2D (image shares)"
SPACES = (WORLD, PROJECTED, IMAGE)

Rows = list[dict[str, Any]]


def score_trajectories(dataset: Dataset, split: str, network: Any, dimensions: int) -> Rows:
    """Return a row for each space, protocol and method."""
    samples = track_samples(dataset, split, dimensions, network.weights.config.get("steps"))
    clip_scores = defaultdict(list)
    for sample in progress(samples, f"{dimensions}D trajectories"):
        paths = {MODEL: _forecast(network, sample, dataset), **_baselines(sample)}
        predictions = {method: _in_each_space(path, sample, dataset) for method, path in paths.items()}
        for protocol, truth in _true_futures(network, sample, dataset).items():
            for space, outcome in _in_each_space(truth, sample, dataset).items():
                for method, prediction in predictions.items():
                    errors = displacement_errors(prediction[space], outcome)
                    clip_scores[space, protocol, method].append((ade(errors), fde(errors)))
    rows: Rows = []
    for (space, protocol, method), scores in clip_scores.items():
        mean_ade, mean_fde = np.mean(scores, 0).tolist()
        labels = {"space": space, "protocol": protocol, "method": method}
        rows.append({**labels, "ade": mean_ade, "fde": mean_fde, "clips": len(scores)})
    return sorted(rows, key=lambda row: SPACES.index(row["space"]))


def _true_futures(network: Any, sample: TrackSample, dataset: Dataset) -> dict[str, np.ndarray]:
    """By protocol. The strict truth is where the hand was; on EgoPAT3D the paper clamps it into the first view."""
    strict = sample.points[sample.observed :]
    if sample.dimensions == 2 or not isinstance(dataset, EgoPat3d):
        return {"strict": strict}
    targets = Targets(network.weights.config.get("target", "global"), dataset.normalisation)
    reference = sample.reference(targets, dataset)
    clamped = targets.decode(targets.encode(sample.points, reference), reference)
    return {"paper": clamped[sample.observed :], "strict": strict}


def _forecast(network: Any, sample: TrackSample, dataset: Dataset) -> np.ndarray:
    """Both presets see only the sample's observed frames."""
    if network.weights.preset == "paper":
        return _paper_forecast(network, sample, dataset)
    return _realtime_forecast(network, sample)


def _paper_forecast(network: Any, sample: TrackSample, dataset: Dataset) -> np.ndarray:
    config = network.weights.config
    targets = Targets(config["target"], config["normalisation"])
    reference = sample.reference(targets, dataset)
    embeddings = network.embed(normalise_images(sample.thumbnails()[: sample.observed]))
    points = targets.encode(sample.points, reference).astype(np.float32)
    forecasts = network(embeddings[None], points[None], np.array([sample.observed]))[0]
    return targets.decode(forecasts[0], reference)[sample.observed :]


def _realtime_forecast(network: Any, sample: TrackSample) -> np.ndarray:
    predictor = RealtimePredictor(network)
    palms = _past_window(sample.both_hands, sample.observed)
    last = sample.points[sample.observed - 1]
    if sample.dimensions == 2:
        future = last + predictor.in_image(0, palms, None)[sample.hand]
    else:
        poses = _past_window(sample.world_T_camera[:, :3], sample.observed)
        future = predictor.in_world(0, poses, palms, None)[1][sample.hand]
    future = np.where(np.isnan(future), last, future)  # with too short a past, the forecast holds still
    return future[: sample.future_steps]


def _past_window(rows: np.ndarray, observed: int) -> np.ndarray:
    """The observed rows, padded in front with NaN to the length that the network reads."""
    padding = np.full((PAST_STEPS - observed, *rows.shape[1:]), np.nan)
    return np.concatenate([padding, rows[:observed]])


def _baselines(sample: TrackSample) -> dict[str, np.ndarray]:
    past = sample.points[: sample.observed]
    span = min(VELOCITY_SPAN_STEPS, len(past) - 1)  # a sample may observe a single frame
    velocity = (past[-1] - past[-1 - span]) / max(span, 1)
    return dict(zip(BASELINES, baseline_paths(past[-1], velocity, sample.future_steps), strict=True))


def _in_each_space(future: np.ndarray, sample: TrackSample, dataset: Dataset) -> dict[str, np.ndarray]:
    """A 3D path is also projected: on H2O into each frame's own camera, and elsewhere into the first frame's."""
    track = sample.track
    if sample.dimensions == 2 or track.intrinsics is None:
        return {IMAGE: future}
    cameras = sample.world_T_camera[sample.observed :] if dataset.normalisation == "h2o" else sample.world_T_camera[:1]
    projected = project_as_authors(untransform_each(cameras, future), track.intrinsics, track.size)
    return {WORLD: future, PROJECTED: projected}
