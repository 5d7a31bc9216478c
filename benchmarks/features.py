"""Time everything around the step, on a rendered scene at three sizes. Needs the `train` extra."""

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
from ego_forecast_ros.scene.bag import JPEG_QUALITY, write_bag
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import STEP_HZ

SIZES = ((320, 240), (640, 480), (1920, 1080))
SEED = 11
DURATION_S = 8
FINE_TUNED_MODELS = ("segmenter", "usst", "usst_image", "egogan")
HELP_REPEATS = 3
SHORT_TRAINING_STEPS = 20
LONG_TRAINING_STEPS = 120


def seconds(work, *arguments):
    started_s = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started_s


def command(*arguments):
    subprocess.run([sys.executable, "-m", "ego_forecast_ros", *map(str, arguments)], check=True, capture_output=True)


def time_features(size, folder):
    """Yield each feature's name, and the seconds that it took for all frames."""
    frames = []
    yield "rendering", seconds(frames.extend, (frame for frame, _ in Scene(SEED, DURATION_S, size=size)))
    results = []
    yield "a step", seconds(results.extend, map(Forecaster("cpu").step, frames))

    def over_frames(work):
        return sum(seconds(work, frame, result) for frame, result in zip(frames, results, strict=True))

    yield "overlay", over_frames(draw_overlay)
    drawer = Drawer(messages, None)
    header = messages.header(0, OPTICAL_FRAME)
    yield "markers", over_frames(lambda _, result: drawer.draw(header, result))
    yield "points", over_frames(lambda frame, result: scene_points(frame, result.world_T_camera))
    register = Registration(frames[0].intrinsics, size, frames[0].intrinsics, size, np.eye(4))
    yield "registering depth", over_frames(lambda frame, _: register(frame.depth_m))
    yield "decoding JPEG and PNG", sum(map(decoding_seconds, frames))

    bag = folder / "bag"
    write_bag(bag, frames)
    yield "reading a bag", seconds(lambda: sum(1 for _ in open_recording(bag)))
    for name in ("run", "evaluate", "label"):
        yield f"`{name}`, with start-up", seconds(command, name, bag, "--out", folder / name, "--device", "cpu")


def decoding_seconds(frame):
    camera_info, depth, colour = camera_messages(messages, frame, OPTICAL_FRAME, JPEG_QUALITY, png_depth=True).values()
    return seconds(decode_frame, colour, depth, camera_info)


def time_training(model, data, folder):
    """Return a step's milliseconds, from the difference between two runs, and the shorter run's seconds."""

    def train(steps):
        out = folder / str(steps)
        return seconds(command, "train", model, "--data", data, "--out", out, "--init=shipped", f"--steps={steps}")

    short_s = train(SHORT_TRAINING_STEPS)
    long_s = train(LONG_TRAINING_STEPS)
    step_ms = 1000 * (long_s - short_s) / (LONG_TRAINING_STEPS - SHORT_TRAINING_STEPS)
    return step_ms, short_s


def main():
    configure_process()
    with TemporaryDirectory() as temporary:
        folders = [Path(temporary, f"{width}x{height}") for width, height in SIZES]
        columns = [dict(time_features(size, folder)) for size, folder in zip(SIZES, folders, strict=True)]
        frame_count = STEP_HZ * DURATION_S
        rows = [["ms a frame", *(folder.name for folder in folders)]]
        for name in columns[0]:
            rows.append([name, *(f"{1000 * column[name] / frame_count:.1f}" for column in columns)])
        print(*aligned(rows), sep="\n", flush=True)

        help_s = min(seconds(command, "--help") for _ in range(HELP_REPEATS))
        print(f"--help: {help_s:.2f} s")

        vga_folder = folders[SIZES.index((640, 480))]
        for model in FINE_TUNED_MODELS:
            step_ms, short_s = time_training(model, vga_folder / "label", vga_folder)
            print(f"train {model}: {step_ms:.0f} ms a step; {short_s:.1f} s for {SHORT_TRAINING_STEPS}")


if __name__ == "__main__":
    main()
