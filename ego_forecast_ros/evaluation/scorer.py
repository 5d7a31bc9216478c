"""Hold each moment for a second, and then score its forecasts against what followed."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.masks import MaskTally
from ego_forecast_ros.evaluation.moments import DROPPED, Moment
from ego_forecast_ros.evaluation.report.pictures import Gallery
from ego_forecast_ros.evaluation.tally import PathTally, StageTally
from ego_forecast_ros.evaluation.truth import TRUE_WORLD
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS, NS_PER_S, STEP_NS, is_contiguous
from ego_forecast_ros.support.windows import JITTER_NS, resample
from ego_forecast_ros.trajectories.baselines import DECAYS, VELOCITY_SPAN_STEPS, extrapolate
from ego_forecast_ros.trajectories.types import TrackState

STEPS_NS = np.arange(-VELOCITY_SPAN_STEPS, FUTURE_STEPS + 1) * NS_PER_S // FUTURE_STEPS
NOW = VELOCITY_SPAN_STEPS
TRAVEL = np.array([extrapolate(np.ones(1), decay, FUTURE_STEPS) for decay in DECAYS.values()])
MEMORY_NS = NS_PER_S  # a hand seen this recently should have a forecast, and lacking one is a miss
WORLD_BREAKS = {TrackState.ODOMETRY_LOST.label, TrackState.NOT_ANCHORED.label}


@dataclass
class _Space:
    """The world or the image."""

    tally: PathTally = field(default_factory=PathTally)
    gallery: Gallery = field(default_factory=Gallery)
    last_seen: dict[int, tuple[int, int, np.ndarray]] = field(default_factory=dict)


class Scorer:
    def __init__(self) -> None:
        self.frames, self.duration_s = 0, 0.0
        self._world, self._image, self._masks, self._stages = _Space(), _Space(), MaskTally(), StageTally()
        self._reasons: Counter[str] = Counter()
        # Each with its time into the recording, and a number that changes whenever its world frame may have.
        self._moments: deque[tuple[Moment, float, int]] = deque()
        self._next = self._epoch = 0
        self._last_masks: np.ndarray | None = None

    def add(self, moment: Moment) -> None:
        if self._moments:
            previous = self._moments[-1][0]
            self.duration_s += max(moment.stamp_ns - previous.stamp_ns, 0) / NS_PER_S
            lost = moment.world != TRUE_WORLD and not WORLD_BREAKS.isdisjoint(moment.reasons)
            self._epoch += lost or moment.world != previous.world
            if not is_contiguous(previous.stamp_ns, moment.stamp_ns):
                self.finish()
        self._moments.append((moment, self.duration_s, self._epoch))
        self.frames += 1
        self._reasons.update(moment.reasons)
        self._stages.add(moment.stages_ms)
        while moment.stamp_ns - self._moments[self._next][0].stamp_ns >= STEPS_NS[-1]:
            self._score_next()
        while self._next > 1 and self._moments[self._next][0].stamp_ns - self._moments[1][0].stamp_ns >= -STEPS_NS[0]:
            self._moments.popleft()
            self._next -= 1

    def finish(self) -> None:
        """Score what is held, as far as its outcomes go."""
        while self._next < len(self._moments):
            self._score_next()
        self._moments.clear()
        self._next, self._last_masks, self._world.last_seen, self._image.last_seen = 0, None, {}, {}

    def summary(self) -> dict[str, Any]:
        pictures = self._world.gallery.summary()
        return {
            "frames": self.frames,
            "duration_s": self.duration_s,
            "states": {reason: count / (2 * self.frames) for reason, count in self._reasons.most_common()},
            "world": self._world.tally.summary(),
            "image": self._image.tally.summary(),
            "masks": self._masks.summary(),
            "stages": self._stages.summary(),
            "pictures_of": "world" if pictures else "image",
            "pictures": pictures or self._image.gallery.summary(),
        }

    def _score_next(self) -> None:
        (then, time_s, epoch), moments = self._moments[self._next], [moment for moment, _, _ in self._moments]
        self._next += 1
        stamps_ns, wanted_ns = np.array([moment.stamp_ns for moment in moments]), then.stamp_ns + STEPS_NS
        # Per moment and hand: the palm as perceived, as it truly was, and in the image.
        rows = np.array([np.hstack([m.paths_m[:, 0], _true_palms_m(m), m.paths_in_image[:, 0]]) for m in moments])
        rows[[other != epoch for _, _, other in self._moments], :, :6] = np.nan
        track = resample(stamps_ns, rows, wanted_ns)
        track[(wanted_ns < stamps_ns[0] - JITTER_NS) | (wanted_ns > stamps_ns[-1] + JITTER_NS)] = np.nan
        velocities = np.nan_to_num(track[NOW] - track[0]) / VELOCITY_SPAN_STEPS
        gaps_ns = abs(stamps_ns - wanted_ns[np.add(NOW, MASK_HORIZON_STEPS), None])
        laters = [moments[n] for n in gaps_ns.argmin(1)]

        spaces = (
            (self._world, then.paths_m, slice(3), slice(3, 6)),
            (self._image, then.paths_in_image, slice(6, 8), slice(6, 8)),
        )
        for space, paths, seen, true in spaces:
            world = space is self._world
            for hand, path in enumerate(paths):
                if not np.isnan(path[0, 0]):
                    space.last_seen[hand] = then.stamp_ns, epoch * world, path[0]
                seen_ns, seen_epoch, start = space.last_seen.get(hand, (0, -1, path[0]))
                outcome = track[NOW + 1 :, hand, true]
                if then.stamp_ns - seen_ns > MEMORY_NS or seen_epoch != epoch * world or np.isnan(outcome[:, 0]).all():
                    continue
                candidates = np.concatenate([path[None, 1:], start + TRAVEL * velocities[hand, seen]])
                errors = space.tally.add(time_s, candidates, outcome, then.covariances_m2[hand] if world else None)
                if not np.isnan(errors + path[1:, 0]).any():
                    both = np.array([path, np.vstack([start, outcome])])
                    space.gallery.offer(time_s, float(errors.mean()), hand, then, laters[1], both)

        self._last_masks = self._last_masks if DROPPED in then.reasons else then.masks
        if self._last_masks is not None:
            truths = [
                _true_masks(later) if gap_ns <= STEP_NS * 0.6 else None
                for later, gap_ns in zip(laters, gaps_ns.min(1), strict=True)
            ]
            self._masks.add(time_s, then.future_masks, self._last_masks, velocities[:, 6:], truths)


def _true_palms_m(moment: Moment) -> np.ndarray:
    return moment.paths_m[:, 0] if moment.true_palms_m is None else moment.true_palms_m


def _true_masks(moment: Moment) -> np.ndarray | None:
    return moment.masks if moment.true_masks is None else moment.true_masks
