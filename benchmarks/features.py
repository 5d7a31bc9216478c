"""Time everything around the step, on a small and a large rendered scene. Needs the `train` extra."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ego_forecast_ros import Forecaster, open_recording
from ego_forecast_ros.drawing.overlay import draw_overlay
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.markers import Drawer
from ego_forecast_ros.messages.points import scene_points
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.networks.weights import MODEL_NAMES
from ego_forecast_ros.scene.bag import JPEG_QUALITY, write_bag
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned

SIZES, SEED, DURATION_S = ((320, 240), (640, 480), (1920, 1080)), 11, 8
TRAINING_STEPS = (20, 120)


def seconds(work, *arguments):
    began_s = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began_s


def command(*arguments):
    subprocess.run([sys.executable, "-m", "ego_forecast_ros", *map(str, arguments)], check=True, capture_output=True)


def per_frame(size, folder):
    """Yield names, and the seconds that each took for all frames."""
    frames, results, forecaster, bag = [], [], Forecaster("cpu"), folder / "bag"
    yield "rendering", seconds(frames.extend, (frame for frame, _ in Scene(SEED, DURATION_S, size=size)))
    yield "a step", seconds(results.extend, map(forecaster.step, frames))

    def each(work, *others):
        return sum(seconds(work, *row) for row in zip(*others or (frames, results), strict=True))

    drawer, head = Drawer(messages, []), messages.header(0, OPTICAL_FRAME)
    yield "overlay", each(draw_overlay)
    yield "markers", each(lambda _, result: drawer.draw(head, result, None))
    yield "points", each(lambda frame, result: scene_points(frame, result.world_T_camera))
    register = Registration(frames[0].intrinsics, size, frames[0].intrinsics, size, np.eye(4))
    yield "registering depth", each(lambda frame, _: register(frame.depth_m))
    packed = [[*camera_messages(messages, f, OPTICAL_FRAME, JPEG_QUALITY, True).values()] for f in frames]
    yield "decoding JPEG and PNG", each(lambda parts: decode_frame(*parts[::-1]), packed)
    write_bag(bag, frames)
    yield "reading a bag", seconds(lambda: sum(1 for _ in open_recording(bag)))
    for name in ("run", "evaluate", "label"):
        yield f"`{name}`, with start-up", seconds(command, name, bag, "--out", folder / name, "--device", "cpu")


def step_ms(model, data, folder):
    """From the difference between a short and a longer run."""
    short_s, long_s = (
        seconds(
            command, "train", model, "--data", data, "--out", folder / f"{steps}", "--init=shipped", f"--steps={steps}"
        )
        for steps in TRAINING_STEPS
    )
    return 1000 * (long_s - short_s) / np.ptp(TRAINING_STEPS), short_s


def main():
    configure_process()
    with TemporaryDirectory() as temporary:
        folders = [Path(temporary, f"{width}x{height}") for width, height in SIZES]
        columns = [dict(per_frame(size, folder)) for size, folder in zip(SIZES, folders, strict=True)]
        rows = [[name, *(f"{1000 * c[name] / (30 * DURATION_S):.1f}" for c in columns)] for name in columns[0]]
        print(*aligned([["ms a frame", *(folder.name for folder in folders)], *rows]), sep="\n", flush=True)
        print(f"--help: {min(seconds(command, '--help') for _ in range(3)):.2f} s")
        for model in MODEL_NAMES:
            print(
                "train {}: {:.0f} ms a step; {:.1f} s for 20".format(
                    model, *step_ms(model, folders[1] / "label", folders[1])
                )
            )


if __name__ == "__main__":
    main()
