"""The time that `run`, `evaluate` and `label` take for each frame, against one step's.

usage: offline.py [--frames N] [--commands NAME...] FOLDER      a folder of first-person videos

Its videos are encoded again as one long recording, as short ones of the same frames, and as a long one at 1080p. Each
command runs in a process of its own. "wall" leaves out the start-up, which is measured on the first few frames and
shown beside it. "CPU" is the time of all its threads and workers: on two cores, "wall" cannot be less than half of it.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from ego_forecast_ros import Forecaster, open_recording
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned

COMMANDS = ("run", "evaluate", "label")
SHORT_RECORDINGS = 6
FULL_HD = (1920, 1080)
FULL_HD_FRACTION = 0.5  # of the frames, since encoding them is slow
RATE_HZ = 30
STEP_FRAMES = 200
START_UP_S = 0.1


def write_video(path: Path, pictures: Iterable[np.ndarray], size: tuple[int, int] | None = None) -> Path:
    """With the tools that a camera's encoder uses, so that decoding costs what it would."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE_HZ, {"preset": "superfast", "crf": "23"})
        for index, rgb in enumerate(pictures):
            size = size or (rgb.shape[1], rgb.shape[0])
            if not index:
                stream.codec_context.width, stream.codec_context.height = size
            container.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.resize(rgb, size))))
        container.mux(stream.encode())
    return path


def make_cases(folder: Path, count: int, scratch: Path) -> Iterator[tuple[str, list[Path], int]]:
    """Each case's name, recordings and number of frames."""

    def pictures() -> Iterator[np.ndarray]:
        return (frame.rgb for frame in chain.from_iterable(map(open_recording, sorted(folder.rglob("*.mp4")))))

    long = write_video(scratch / "long.mp4", islice(pictures(), count))
    yield "one long", [long], sum(1 for _ in open_recording(long))
    source = pictures()
    each = count // SHORT_RECORDINGS
    short = [write_video(scratch / f"{index}.mp4", islice(source, each)) for index in range(SHORT_RECORDINGS)]
    yield f"{SHORT_RECORDINGS} short", short, each * SHORT_RECORDINGS
    count = round(FULL_HD_FRACTION * count)
    yield "1080p", [write_video(scratch / "1080p.mp4", islice(pictures(), count), FULL_HD)], count


def step_ms(recording: Path) -> float:
    """The mean CPU time of `Forecaster.step` on this recording's own frames."""
    forecaster = Forecaster("cpu")
    times_s = []
    for frame in islice(open_recording(recording), STEP_FRAMES):
        started_s = time.thread_time()
        forecaster.step(frame)
        times_s.append(time.thread_time() - started_s)
    return 1000 * statistics.mean(times_s)


def wall_and_cpu_s(command: str, recordings: list[Path], *options: str, check: bool = True) -> np.ndarray:
    def now_s() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.monotonic(), usage.ru_utime + usage.ru_stime])

    with TemporaryDirectory() as out:
        arguments = [command, *recordings, "--device=cpu", f"--out={out}", *options]
        started_s = now_s()
        subprocess.run([sys.executable, "-m", "ego_forecast_ros", *arguments], check=check, capture_output=True)
        return now_s() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=1200)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    args = parser.parse_args()
    configure_process()

    rows = [["recordings", "command", "step ms", "wall ms", "wall / step", "CPU ms", "CPU / step", "start-up s"]]
    with TemporaryDirectory() as scratch:
        for name, recordings, count in make_cases(args.folder, args.frames, Path(scratch)):
            step = step_ms(recordings[0])
            for command in args.commands:
                # `label` finds nothing to label in so little, and says so only after all of its start-up.
                start_up_s = wall_and_cpu_s(command, recordings[:1], f"--duration={START_UP_S}", check=False)
                wall, cpu = 1000 * (wall_and_cpu_s(command, recordings) - start_up_s) / count
                figures = (step, wall, wall / step, cpu, cpu / step, start_up_s[0])
                rows.append([name, command, *(f"{figure:.2f}" for figure in figures)])
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    main()
