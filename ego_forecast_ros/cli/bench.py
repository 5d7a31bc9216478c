"""`ego-forecast bench`: how fast the pipeline is on this machine."""

import resource
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.settings import MAX_SIDE_PX, MIN_SIDE_PX

if TYPE_CHECKING:
    from ego_forecast_ros.frame import Frame

SUMMARY = "time each stage on this machine"
DISTINCT_FRAMES = 30  # held in memory, so that reading them is not timed
WARM_UP_FRAMES = 30  # a second, which is not timed
BYTES_PER_MB = 1e6


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_forecasting_options(parser)
    parser.add_argument("recording", type=Path, nargs="?", help="default: the rendered scene")
    parser.add_argument(
        "--size", type=_size, default="640x480", metavar="WxH", help=f"of the rendered scene; {arguments.DEFAULT_HELP}"
    )
    parser.add_argument("--frames", type=arguments.bounded(int, 1), default=600, help=arguments.DEFAULT_HELP)


def run(args: Namespace) -> None:
    job = arguments.from_arguments(Job, args)
    print("\n".join(bench(job, args.size, args.frames)))


def bench(job: Job, size: tuple[int, int], count: int) -> Iterator[str]:
    """Time `count` steps on the job's recording, or on the rendered scene at `size`, and yield the report's lines."""
    started_s = time.perf_counter()
    forecaster = job.forecaster()
    start_up_s = time.perf_counter() - started_s

    # Imported only here, so that the start-up above pays for importing NumPy.
    from ego_forecast_ros.evaluation.stage_times import StageTimes
    from ego_forecast_ros.scene.looping import there_and_back
    from ego_forecast_ros.support.text import aligned
    from ego_forecast_ros.support.timing import STEP_HZ, STEP_NS

    frames = there_and_back(_first_frames(job, size))
    stages = StageTimes()
    forecasts = 0
    for index, frame in enumerate(islice(cycle(frames), WARM_UP_FRAMES + count)):
        restamped = replace(frame, stamp_ns=index * STEP_NS)
        started_s = time.perf_counter()
        result = forecaster.step(restamped)
        step_s = time.perf_counter() - started_s
        if index == 0:
            start_up_s += step_s
        elif index >= WARM_UP_FRAMES:
            stages.add(result.stages_ms | {"total": 1000 * step_s})
            forecasts += sum(state.has_forecast for state in result.trajectories.states)

    width, height = frames[0].size
    source = job.recording or "the rendered scene"
    yield f"{count} frames of {source} at {width}x{height}, as if at {STEP_HZ} Hz; {forecaster}"
    yield f"3D forecasts for {forecasts / count:.1f} hands a frame\n"
    rows = [[stage, f"{times['median_ms']:.2f}", f"{times['p99_ms']:.2f}"] for stage, times in stages.summary().items()]
    yield from aligned([["stage", "median ms", "p99 ms"], *rows])
    yield f"\nstart-up, to the first result: {start_up_s:.2f} s"
    yield f"peak memory: {_peak_memory_mb():.0f} MB, of which the test frames take {_frames_mb(frames):.0f} MB"


def _size(text: str) -> tuple[int, int]:
    side = arguments.bounded(int, MIN_SIDE_PX, MAX_SIDE_PX)
    width, height = text.split("x")
    return side(width), side(height)


def _first_frames(job: Job, size: tuple[int, int]) -> list["Frame"]:
    from ego_forecast_ros.scene.scene import Scene

    source = job.open() if job.recording else (frame for frame, _ in Scene(size=size))
    return list(islice(source, DISTINCT_FRAMES))


def _peak_memory_mb() -> float:
    unit_bytes = 1 if sys.platform == "darwin" else 1024  # of `ru_maxrss`
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / BYTES_PER_MB


def _frames_mb(frames: list["Frame"]) -> float:
    colour_bytes = sum(frame.rgb.nbytes for frame in frames)
    depth_bytes = sum(frame.depth_m.nbytes for frame in frames if frame.depth_m is not None)
    return (colour_bytes + depth_bytes) / BYTES_PER_MB
