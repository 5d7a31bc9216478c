"""Windows of recorded motion, varied and degraded the way a head camera would see them."""

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.find import Corpus, is_held_out
from ego_forecast_ros.geometry.poses import rotation_from_vector, untransform_each
from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.scene.recorded import read_motion, still_head
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.training.usst.motion_synthetic import synthetic_work
from ego_forecast_ros.trajectories.features import MIN_PAST_STEPS, encode, in_newest_camera

STEPS = np.arange(1 - PAST_STEPS, FUTURE_STEPS + 1)
SHORTEST_TRACK = MIN_PAST_STEPS + FUTURE_STEPS
MAX_PACE, SLOWEST_PACE = 1.3, 0.5
SYNTHETIC_PEOPLE_PER_RECORDING = 0.08
SYNTHETIC_SHARE = 0.13
MARGIN = int(PAST_STEPS * MAX_PACE) + 2
WANDER = np.maximum(1 - abs(np.linspace(0, 6, PAST_STEPS)[:, None] - np.arange(7)), 0).astype(np.float32)
HALF_VIEW = np.array([1.0, 0.75], np.float32)  # tangents of half the field of view


class Batch(NamedTuple):
    features: np.ndarray
    to_input: np.ndarray
    future: np.ndarray  # (B, 30, D) true offsets from the newest observation


class Tracks:
    """Recordings laid end to end with NaN between them. A row is both palms, then any other columns."""

    def __init__(self, recordings: list[np.ndarray], dimensions: int) -> None:
        gap = np.full((MARGIN, recordings[0].shape[1]), np.nan)
        self.rows = np.concatenate([gap, *(part for rows in recordings for part in (rows, gap))], dtype=np.float32)
        self.palms = self.rows[:, : 2 * dimensions].reshape(-1, 2, dimensions)
        known = np.isfinite(self.palms).all(2) & np.isfinite(self.rows[:, 2 * dimensions :]).all(1, keepdims=True)
        self.usable = np.all([np.roll(known, -step, 0) for step in range(-MIN_PAST_STEPS, FUTURE_STEPS + 1)], 0)

    def windows(self, frames: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Return past and future rows (B, len(STEPS), columns); with `rng`, half run at another pace."""
        pace: np.ndarray = np.ones(len(frames))
        if rng is not None:
            pace = np.where(rng.random(len(frames)) < 0.5, 1, MAX_PACE ** rng.uniform(-1, 1, len(frames)))
            pace = np.where(rng.random(len(frames)) < 0.1, rng.uniform(SLOWEST_PACE, 1, len(frames)), pace)
        positions = frames[:, None] + pace[:, None] * STEPS
        before, after = self.rows[np.floor(positions).astype(int)], self.rows[np.ceil(positions).astype(int)]
        return before + (after - before) * (positions % 1).astype(np.float32)[..., None]


class MotionSource:
    """One study's recordings, and which of their frames make a sample."""

    def __init__(self, recordings: list[np.ndarray], synthetic: bool = False) -> None:
        self.synthetic = synthetic
        self.tracks = Tracks(recordings, 3)
        local_m = untransform_each(self.tracks.rows[:, 6:].reshape(-1, 1, 3, 4), self.tracks.palms)
        self.anywhere = np.argwhere(self.tracks.usable)
        self.in_view = np.argwhere(self.tracks.usable & _in_view(local_m))


def load_sources(dataset: Dataset, rng: np.random.Generator) -> list[dict[str, MotionSource]]:
    """Return training and validation sources."""
    if isinstance(dataset, Corpus):
        splits = _read_corpus(dataset.root / "motion/train", rng)
    else:
        splits = [{"tracks": [_rows(t.palms_m, t.world_T_camera) for t in dataset.tracks(s)]} for s in ("train", "val")]
    sources = [{name: s for name, rows in split.items() if len((s := MotionSource(rows)).in_view)} for split in splits]
    if not all(sources):
        raise EgoForecastError(
            f"{dataset} needs 3D tracks of over {SHORTEST_TRACK} frames, to train and to validate on"
        )
    if isinstance(dataset, Corpus):
        people = math.ceil(SYNTHETIC_PEOPLE_PER_RECORDING * sum(map(len, splits[0].values())))
        sources[0]["synthetic"] = MotionSource([_rows(*synthetic_work(rng)) for _ in range(people)], synthetic=True)
    return sources


def _rows(palms_m: np.ndarray, world_T_head: np.ndarray) -> np.ndarray:
    return np.hstack([palms_m.reshape(-1, 6), world_T_head[:, :3].reshape(-1, 12)])


def _read_corpus(folder: Path, rng: np.random.Generator) -> list[dict[str, list[np.ndarray]]]:
    """Read FOLDER/SOURCE/SUBJECT_*.npz, split by subject."""
    splits: list[dict[str, list[np.ndarray]]] = [defaultdict(list), defaultdict(list)]
    for path in sorted(folder.glob("*/*.npz")):
        palms_m, world_T_head = read_motion(path)
        if world_T_head is None:
            yaw_rad = rng.normal(0, 0.25) if rng.random() < 0.6 else rng.uniform(-np.pi, np.pi)
            world_T_head = still_head(palms_m, rng.uniform(0.45, 0.75), rng.uniform(0.55, 1.0), yaw_rad)
        splits[is_held_out(path.name.split("_")[0])][path.parent.name].append(_rows(palms_m, world_T_head))
    return splits


def draw(
    sources: list[MotionSource], count: int, rng: np.random.Generator, vary: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return poses (B, T, 3, 4), palms (B, T, 2, 3), which palms the camera sees, and each sample's hand.

    Recorded sources are weighted by the root of their size. Some varied samples see all round, as a headset does.
    """
    weights = np.sqrt([len(source.in_view) * (not source.synthetic) for source in sources])
    weights += [source.synthetic * weights.sum() * SYNTHETIC_SHARE / (1 - SYNTHETIC_SHARE) for source in sources]
    windows, hands, all_round = [], [], []
    for source, share in zip(sources, rng.multinomial(count, weights / weights.sum()), strict=True):
        free = share // 6 if vary else 0
        picks = np.vstack([rng.choice(source.anywhere, free), rng.choice(source.in_view, share - free)])
        windows.append(source.tracks.windows(picks[:, 0], rng if vary else None))
        hands.append(picks[:, 1])
        all_round.append(np.arange(share) < free)
    rows = np.concatenate(windows)
    poses, palms_m = rows[..., 6:].reshape(count, -1, 3, 4), rows[..., :6].reshape(count, -1, 2, 3)
    seen = _in_view(untransform_each(poses[:, :, None], palms_m)) | np.concatenate(all_round)[:, None, None]
    if vary:
        # Smaller motions stand in for close-range work; a turned mount, for other headsets.
        size = np.where(rng.random(count) < 0.75, 1, rng.uniform(0.15, 1.1, count)).astype(np.float32)
        poses, palms_m = (_shrink(track, size) for track in (poses, palms_m))
        mounts = np.array([rotation_from_vector(v) for v in rng.normal(0, [0.1, 0.05, 0.05], (count, 3))], np.float32)
        poses[..., :3] = (poses[..., :3].reshape(count, -1, 3) @ mounts).reshape(count, -1, 3, 3)
    return poses, palms_m, seen, np.concatenate(hands)


def world_batch(sources: list[MotionSource], count: int, rng: np.random.Generator, vary: bool) -> Batch:
    poses, palms_m, seen, hands = draw(sources, count, rng, vary)
    past_m, head = in_newest_camera(poses[:, :PAST_STEPS], palms_m[:, :PAST_STEPS])
    newest = poses[:, PAST_STEPS - 1]
    future_m = (palms_m[np.arange(count), PAST_STEPS:, hands] - newest[:, None, :, 3]) @ newest[..., :3]
    past_m[~seen[:, :PAST_STEPS]] = np.nan
    noise_m = np.array([0.002, 0.002, 0.004]) * (np.exp(rng.normal(-0.1, 0.55, (count, 1, 1, 1))) if vary else 1)
    if vary:  # odometry is noisier than a headset's tracking
        head += (rng.standard_normal(head.shape) * 0.001 * rng.random((count, 1, 1)) ** 3).astype(np.float32)
        head -= head[:, -1:]
    return observe(past_m, future_m, hands, noise_m, rng, vary, head)


def projected_windows(
    sources: list[MotionSource], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return palms (B, T, 2, 2) in centred image shares, through random lenses and mounts, and each sample's hand."""
    poses, palms_m, _, hands = draw(sources, count, rng, vary=True)
    local_m = untransform_each(poses[:, :, None], palms_m)
    half_view = HALF_VIEW * rng.uniform(0.7, 1.6, (count, 1, 1, 1)).astype(np.float32)
    palms = local_m[..., :2] / np.where(local_m[..., 2:] > 0.1, local_m[..., 2:], np.nan) / (2 * half_view)
    past = palms[:, :PAST_STEPS]
    past[(abs(past) > 0.5).any(-1)] = np.nan
    return palms.clip(-0.75, 0.75), hands


def observe(
    past: np.ndarray,
    future: np.ndarray,
    hands: np.ndarray,
    noise: np.ndarray,
    rng: np.random.Generator,
    vary: bool,
    head: np.ndarray | None = None,
) -> Batch:
    """Add noise, missed detections and late starts to palms (B, T, 2, D), and encode the samples still usable."""
    count, samples = len(past), np.arange(len(past))
    past = past + rng.standard_normal(past.shape, np.float32) * noise.astype(np.float32)
    if vary:
        # A camera's errors also wander, and a slow camera's missing frames are interpolated.
        wander = rng.standard_normal((count, len(WANDER[0]), past[0, 0].size), np.float32)
        past += (WANDER @ wander).reshape(past.shape) * (noise * (rng.random((count, 1, 1, 1)) < 0.2)).astype(
            np.float32
        )
        slow = rng.random(count) < 0.08
        past[slow, 2:-1:2] = (past[slow, 1:-2:2] + past[slow, 3::2]) / 2
        missed = rng.random(past.shape[:3]) < np.where(rng.random((count, 1, 1)) < 0.15, 0.15, 0)
        missed[samples, -1, hands] = False
        missed[samples, :, 1 - hands] |= rng.random((count, 1)) < 0.1
        length = np.where(rng.random(count) < 0.15, rng.integers(MIN_PAST_STEPS, PAST_STEPS, count), PAST_STEPS)
        unborn = np.arange(PAST_STEPS) < PAST_STEPS - length[:, None]
        past[missed | unborn[..., None]] = np.nan
        if head is not None:
            head[unborn] = np.nan
    own, other = past[samples, :, hands], past[samples, :, 1 - hands]
    offsets = future - own[:, -1:]
    keep = np.isfinite(offsets).all((1, 2))
    encoded = encode(own[keep], other[keep], hands[keep] == 0, None if head is None else head[keep])
    return Batch(*encoded, offsets[keep])


def _shrink(track: np.ndarray, size: np.ndarray) -> np.ndarray:
    now = track[:, PAST_STEPS - 1 : PAST_STEPS]
    return np.where(np.isnan(now), track, now + (track - now) * size[:, None, None, None])


def _in_view(local_m: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(local_m, -1, 0)
    return (z > 0.1) & (abs(x) < HALF_VIEW[0] * z) & (abs(y) < HALF_VIEW[1] * z)
