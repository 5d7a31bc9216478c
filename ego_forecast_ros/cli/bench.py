"""`ego-forecast bench`: how fast the pipeline is on this machine."""

import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import STEP_HZ, STEP_NS

DISTINCT_FRAMES, WARM_UP_FRAMES = 45, 30


def bench(job: Job, size: tuple[int, int], count: int) -> Iterator[str]:
    """Time `count` steps, on the first frames of the job's recording or of the rendered scene, played to and fro."""
    started_s = time.perf_counter()
    forecaster = job.forecaster()
    loading_s = time.perf_counter() - started_s

    from ego_forecast_ros.evaluation.tally import StageTally
    from ego_forecast_ros.scene.scene import Scene

    source = job.open() if job.recording else (frame for frame, _ in Scene(size=size))
    frames, stages, forecasts = list(islice(source, DISTINCT_FRAMES)), StageTally(), 0
    for index, frame in enumerate(islice(cycle(frames + frames[-2:0:-1]), WARM_UP_FRAMES + count)):
        frame, started_s = replace(frame, stamp_ns=index * STEP_NS), time.perf_counter()
        result = forecaster.step(frame)
        step_s = time.perf_counter() - started_s
        if index == 0:
            loading_s += step_s
        elif index >= WARM_UP_FRAMES:
            stages.add(result.stages_ms | {"total": 1000 * step_s})
            forecasts += sum(state.has_forecast for state in result.trajectories.states)

    width, height = frames[0].size
    name = job.recording or "the rendered scene"
    yield f"{count} frames of {name} at {width}x{height}, as if at {STEP_HZ} Hz; {forecaster}"
    yield f"3D forecasts for {forecasts / count:.1f} hands a frame\n"
    rows = [[stage, f"{times['median_ms']:.2f}", f"{times['p99_ms']:.2f}"] for stage, times in stages.summary().items()]
    yield from aligned([["stage", "median ms", "p99 ms"], *rows])
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    frames_mb = sum(f.rgb.nbytes + (0 if f.depth_m is None else f.depth_m.nbytes) for f in frames) / 1e6
    yield f"\nstart-up, to the first result: {loading_s:.2f} s"
    yield f"peak memory: {peak_mb:.0f} MB, of which the test frames take {frames_mb:.0f} MB"
