"""USST's metrics: ADE and FDE per clip, averaged over clips."""

from collections import defaultdict
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.samples import TrackSample, track_samples
from ego_forecast_ros.evaluation.datasets.usst_sets import EgoPat3d, in_image
from ego_forecast_ros.geometry.poses import untransform_each
from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.networks.usst_paper_inputs import Targets, normalise_images
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.trajectories.baselines import DECAYS, VELOCITY_SPAN_STEPS, extrapolate
from ego_forecast_ros.trajectories.realtime import RealtimePredictor

MODEL = "model"


def score_trajectories(dataset: Dataset, split: str, network: Any, dimensions: int) -> list[dict[str, Any]]:
    """Return a row for each space, protocol and method.

    On EgoPAT3D the paper's truth is pulled back into the first frame's view; the strict one is where the hand was.
    """
    samples = track_samples(dataset, split, dimensions, network.weights.config.get("steps"))
    errors = defaultdict(list)
    for sample in progress(samples, f"{dimensions}D trajectories"):
        truths = {"strict": sample.points}
        if dimensions == 3 and isinstance(dataset, EgoPat3d):
            targets = Targets(network.weights.config.get("target", "global"), dataset.normalisation)
            reference = sample.reference(targets, dataset)
            truths = {"paper": targets.decode(targets.encode(sample.points, reference), reference)} | truths
        forecasts = {MODEL: _forecast(network, sample, dataset)} | _baselines(sample)
        guesses = {method: _spaces(forecast, sample, dataset) for method, forecast in forecasts.items()}
        for protocol, truth in truths.items():
            for space, outcome in _spaces(truth[sample.observed :], sample, dataset).items():
                for method, guess in guesses.items():
                    distances = np.linalg.norm(guess[space] - outcome, axis=1)
                    errors[space, protocol, method].append((distances.mean(), distances[-1]))
    rows = []
    for (space, protocol, method), values in sorted(errors.items(), key=lambda item: item[0][0], reverse=True):
        ade, fde = np.mean(values, 0).tolist()
        rows.append(
            {"space": space, "protocol": protocol, "method": method, "ade": ade, "fde": fde, "clips": len(values)}
        )
    return rows


def _forecast(network: Any, sample: TrackSample, dataset: Dataset) -> np.ndarray:
    """Both presets see only the sample's observed frames."""
    config, observed = network.weights.config, sample.observed
    if network.weights.preset == "paper":
        targets = Targets(config["target"], config["normalisation"])
        reference = sample.reference(targets, dataset)
        embeddings = network.embed(normalise_images(sample.thumbnails()[:observed]))
        points = targets.encode(sample.points, reference).astype(np.float32)
        return targets.decode(network(embeddings[None], points[None], np.array([observed]))[0][0], reference)[observed:]

    def window(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([np.full((PAST_STEPS - observed, *rows.shape[1:]), np.nan), rows[:observed]])

    usst, palms, last = RealtimePredictor(network), window(sample.both_hands), sample.points[observed - 1]
    if sample.dimensions == 2:
        future = last + usst.in_image(0, palms, None)[sample.hand]
    else:
        future = usst.in_world(0, window(sample.world_T_camera[:, :3]), palms, None)[1][sample.hand]
    return np.where(np.isnan(future), last, future)[: len(sample.frames) - observed]  # too short a past holds still


def _baselines(sample: TrackSample) -> dict[str, np.ndarray]:
    past = sample.points[: sample.observed][-1 - VELOCITY_SPAN_STEPS :]
    velocity, steps = (past[-1] - past[0]) / max(len(past) - 1, 1), len(sample.frames) - sample.observed
    return {name: past[-1] + extrapolate(velocity, decay, steps) for name, decay in DECAYS.items()}


def _spaces(future: np.ndarray, sample: TrackSample, dataset: Dataset) -> dict[str, np.ndarray]:
    if sample.dimensions == 2 or sample.track.intrinsics is None:
        return {"2D (image shares)": future}
    cameras = sample.world_T_camera[sample.observed :] if dataset.normalisation == "h2o" else sample.world_T_camera[:1]
    projected = in_image(untransform_each(cameras, future), sample.track.intrinsics, sample.track.size)
    return {"3D (m)": future, "2D from 3D (image shares)": projected}
