"""Logs of tracked hands as a dataset, for the 3D `realtime` USST."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset, MaskClip, Track
from ego_forecast_ros.recordings.logs.log import Log, read_log
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S, STEP_HZ
from ego_forecast_ros.support.windows import JITTER_NS, resample
from ego_forecast_ros.tracked.screening import Screen

log = logging.getLogger(__name__)


class Motion(NamedTuple):
    """An unbroken stretch of a log, at 30 Hz; NaN where not tracked."""

    palms_m: np.ndarray  # (N, 2, 3)
    world_T_head: np.ndarray  # (N, 4, 4)


class Logs(Dataset):
    """`axes` are those of the files that do not state their own. `root` only names the set in messages."""

    name = "logs of tracked hands"

    def __init__(self, root: Path, paths: Sequence[Path], axes: str | None = None) -> None:
        super().__init__(root)
        self.paths = paths
        self._axes = axes

    def motions(self, path: Path) -> list[Motion]:
        recorded = read_log(path, self._axes)
        for note in recorded.notes:
            log.warning("%s: %s", path, note)
        return at_step_rate(_screened(recorded))

    def tracks(self, split: str) -> list[Track]:
        raise self._no_images()

    def mask_clips(self, split: str) -> list[MaskClip]:
        raise self._no_images()

    def _no_images(self) -> EgoForecastError:
        return EgoForecastError(f"{self} has no images, so it can train only `usst`, in its realtime preset")


def at_step_rate(recorded: Log) -> list[Motion]:
    """Split a log at its gaps, and resample each stretch as the live step would."""
    intervals_ns = np.diff(recorded.stamps_ns)
    breaks = np.flatnonzero((intervals_ns <= 0) | (intervals_ns > MAX_GAP_S * NS_PER_S)) + 1
    motions = []
    for rows in np.split(np.arange(len(recorded.stamps_ns)), breaks):
        stamps_ns = recorded.stamps_ns[rows]
        steps = (stamps_ns[-1] - stamps_ns[0] + JITTER_NS) * STEP_HZ // NS_PER_S + 1
        wanted_ns = stamps_ns[0] + np.arange(steps) * NS_PER_S // STEP_HZ
        palms_m = resample(stamps_ns, recorded.palms_m[rows], wanted_ns)
        motions.append(Motion(palms_m, resample(stamps_ns, recorded.world_T_head[rows], wanted_ns)))
    return motions


def _screened(recorded: Log) -> Log:
    """Without what the live step would take for a dropout, so that training sees what inference does."""
    screen = Screen()
    poses = np.full(recorded.world_T_head.shape, np.nan)
    palms_m = np.full(recorded.palms_m.shape, np.nan)
    for index, sample in enumerate(recorded):
        screened, _ = screen.step(sample)
        if screened.head:
            poses[index] = screened.head.pose
            palms_m[index] = screened.palms_m
    return replace(recorded, world_T_head=poses, palms_m=palms_m)
