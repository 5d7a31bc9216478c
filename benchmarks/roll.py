"""How soon a camera's roll is found, and how often it is found wrongly.

usage: roll.py [--every N] [--seconds S] FOLDER...      folders of upright videos; other people's are welcome too

Each clip is played upright and in the three other mountings, and so are rendered RGB-D scenes with and without someone
else at the table. The time counts from when the upright picture first shows a palm.
"""

import argparse
import logging
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from ego_forecast_ros import Frame, Roll, open_recording
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.hands.roll_finder import RollFinder
from ego_forecast_ros.networks.weights import HAND_MODELS
from ego_forecast_ros.runtimes.frames import ON_CPU
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.timing import NS_PER_S

VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov")
RENDERED_SEEDS = range(200, 206)
SEATS_RAD = (0, 1.4, -1.4)
OUT_OF_VIEW_M = (0, -0.5, 0.45)


def first_finding(frames: list[Frame], roll: Roll, networks: list[Network]) -> tuple[Roll | None, int]:
    """What is found first, if anything, and the stamp at which it is."""
    hands = HandFinder(*networks)
    finder = RollFinder(None, networks[0], ON_CPU)
    for upright in frames:
        frame = upright.turned(roll.inverse)
        finder.step(frame, hands.step(frame).all_hands)
        if finder.is_known:
            return finder.roll, frame.stamp_ns
    return None, 0


def report(name: str, clips: Iterable[list[Frame]], rolls: list[Roll], networks: list[Network]) -> None:
    outcomes: dict[Roll, list[tuple[Roll | None, float]]] = {roll: [] for roll in rolls}
    for frames in clips:
        hands = HandFinder(*networks)
        unseen = list(takewhile(lambda frame: np.isnan(hands.step(frame).palms).all(), frames[:-1]))  # noqa: B023
        for roll in rolls:
            found, stamp_ns = first_finding(frames, roll, networks)
            outcomes[roll].append((found, (stamp_ns - frames[len(unseen)].stamp_ns) / NS_PER_S))
    for roll, rows in outcomes.items():
        times_s = np.array([time_s for found, time_s in rows if found == roll])
        wrong = sum(found not in (roll, None) for found, _ in rows)
        right = f"{len(times_s)} right, {np.count_nonzero(times_s <= 1)} of them within a second"
        print(f"{name}, {roll.key}: of {len(rows)} clips, {right}; {wrong} wrong; the rest undecided", flush=True)


def rendered(duration_s: float) -> Iterator[Scene]:
    return (Scene(seed, duration_s, size=(320, 240), rate_hz=10) for seed in RENDERED_SEEDS)


def someone_else(scene: Scene, seat_rad: float) -> list[Frame]:
    """The wearer's own hands are out of view."""
    played = trials.play(
        scene,
        lambda time_s: scene.motion.at(time_s)._replace(palms_m=trials.REST_M + OUT_OF_VIEW_M),
        lambda time_s: trials.across_the_table(scene.wearer, scene.motion.at(time_s), seat_rad),
    )
    return [frame for frame, _ in played]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth clip")
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()
    configure_process()
    logging.disable(logging.WARNING)
    networks, _ = load_networks(HAND_MODELS, "cpu")

    for folder in args.folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix in VIDEO_SUFFIXES)[:: args.every]
        clips = (list(open_recording(path, duration_s=args.seconds)) for path in paths)
        report(str(folder), clips, list(Roll), networks)
    report("rendered", ([frame for frame, _ in scene] for scene in rendered(args.seconds)), list(Roll), networks)
    others = [someone_else(scene, seat_rad) for scene in rendered(args.seconds) for seat_rad in SEATS_RAD]
    report("rendered, only someone else", others, [Roll.UPRIGHT], networks)
    without_depth = [[Frame(frame.stamp_ns, frame.rgb) for frame in frames] for frames in others]
    report("rendered, only someone else, no depth", without_depth, [Roll.UPRIGHT], networks)


if __name__ == "__main__":
    main()
