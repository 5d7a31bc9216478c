"""Choose the footage that a model is judged on, and that it therefore never trains on."""

import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ego_forecast_ros.training.footage import Clip

HELD_OUT_FRACTION = 0.2  # of the time


class Split(NamedTuple):
    training: list[Clip]
    held_out: list[Clip]
    held_out_recordings: list[Path]
    is_cut_in_time: bool = False


def hold_out(recordings: dict[Path, list[Clip]], named: Collection[Path]) -> Split:
    """Hold out the `named` recordings, or else whole ones that make up about a fifth. A lone one gives its end."""
    recordings = {path: clips for path, clips in recordings.items() if clips}
    if len(recordings) == 1 and not named:
        ((path, clips),) = recordings.items()
        return _cut_in_time(path, clips)
    chosen = set(named or _choose(recordings))
    return Split(
        training=[clip for path, clips in recordings.items() if path not in chosen for clip in clips],
        held_out=[clip for path, clips in recordings.items() if path in chosen for clip in clips],
        held_out_recordings=[path for path in recordings if path in chosen],
    )


def duration_s(clips: list[Clip]) -> float:
    return sum(clip.duration_s for clip in clips)


def _choose(recordings: dict[Path, list[Clip]]) -> list[Path]:
    """In an order that their names fix, take each recording that brings the total nearer to its target."""
    durations_s = {path: duration_s(clips) for path, clips in recordings.items()}
    missing_s = HELD_OUT_FRACTION * sum(durations_s.values())
    chosen = []
    for path in sorted(recordings, key=lambda path: (zlib.crc32(os.fsencode(path.name)), path)):
        if durations_s[path] < 2 * missing_s:
            chosen.append(path)
            missing_s -= durations_s[path]
    return chosen or sorted(recordings, key=lambda path: (durations_s[path], path))[:1]


def _cut_in_time(path: Path, clips: list[Clip]) -> Split:
    training: list[Clip] = []
    held_out: list[Clip] = []
    frames_left = round((1 - HELD_OUT_FRACTION) * sum(len(clip.frames) for clip in clips))
    for clip in clips:
        training += clip.footage.clips(clip.frames[:frames_left])
        held_out += clip.footage.clips(clip.frames[frames_left:])
        frames_left = max(frames_left - len(clip.frames), 0)
    return Split(training, held_out, [path], is_cut_in_time=True)
