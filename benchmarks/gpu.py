"""The CUDA path: whole steps, the `paper` presets against plain eager torch, and the image kernels against the CPU."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from ego_forecast_ros import Frame, Intrinsics
from ego_forecast_ros.cli.bench import bench
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.networks.egogan_paper_inputs import PAPER_FRAMES, fitted_size
from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.runtimes.frames import ON_CPU
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.support.process import configure_process

from paper_models import USST_OBSERVED, USST_STEPS, eager_ms, median_ms, print_comparison, write_paper_models

RNG = np.random.default_rng(0)
STEP_SIZE = (640, 480)
KERNEL_SIZES = (STEP_SIZE, (1280, 720))
STEPS = 300
CALLS = 100
EAGER_CALLS = 10


def noise(size, channels):
    width, height = size
    return RNG.integers(0, 256, (height, width, channels), np.uint8)


def paper_rows(folder, usst, egogan, frames):
    """Ours starts from a frame's bytes on the host, so it also pays for the upload and the resizing."""
    embed, forecast = usst.live
    (forecast_masks,) = egogan.live
    frame = Frame(0, noise(STEP_SIZE, channels=3))
    points = RNG.random((2, USST_STEPS, 3), np.float32)

    def run_usst(_):
        embedding = embed.keep(frames.picture(frame).thumbnail().pixels())
        forecast([embedding] * USST_OBSERVED, points)

    def run_egogan(_):
        pixels = frames.picture(frame).shrunk(fitted_size(*frame.size)).pixels()
        forecast_masks([pixels] * PAPER_FRAMES)

    eager_one_hand_ms, eager_egogan_ms = eager_ms(folder, "cuda", EAGER_CALLS)
    usst_ms = median_ms(run_usst, CALLS)
    yield "paper USST, two hands, against an eager window for each", usst_ms, 2 * eager_one_hand_ms
    yield "paper USST, two hands, against one eager window", usst_ms, eager_one_hand_ms
    yield "paper EgoGAN, against eager", median_ms(run_egogan, CALLS), eager_egogan_ms


def prepare_input(frames, images, _):
    """From a driver's images to the segmenter's input."""
    frame = frames.convert(0, *images)
    frames.picture(frame).shrunk(INPUT_SIZE).pixels()


def image_rows(frames):
    for size in KERNEL_SIZES:
        width, height = size
        lens = Intrinsics(width, width, width / 2, height / 2)
        depth = RawDepth(RNG.integers(300, 3000, (height, width), np.uint16), unit_m=0.001)
        registration = Registration(lens, size, lens, size, np.eye(4))
        cases = {
            "rgb8, aligned depth": (RawColour(noise(size, channels=3), "rgb8"), depth, lens, None),
            "yuyv, unregistered": (RawColour(noise(size, channels=2), "yuyv"), depth, lens, registration),
        }
        for name, images in cases.items():
            gpu_ms = median_ms(partial(prepare_input, frames, images), CALLS)
            cpu_ms = median_ms(partial(prepare_input, ON_CPU, images), CALLS)
            yield f"{width}x{height} {name}, against the CPU", gpu_ms, cpu_ms


def main():
    configure_process()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    with TemporaryDirectory() as temporary:
        folder = write_paper_models(Path(temporary))
        for device, models in (("cpu", None), ("cuda", None), ("cuda", folder)):
            lines = bench(Job(None, device=device, models=models), STEP_SIZE, STEPS)
            print("\n".join(lines), end="\n\n", flush=True)
        (usst, egogan), device = load_networks(["usst", "egogan"], "cuda", folder)
        rows = [*paper_rows(folder, usst, egogan, device.frames), *image_rows(device.frames)]
    print_comparison(rows, decimals=2)


if __name__ == "__main__":
    main()
