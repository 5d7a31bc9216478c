"""The CUDA path: whole steps, the `paper` presets against plain eager torch, and the image kernels against the CPU."""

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
from ego_forecast_ros.support.text import aligned

from paper_models import eager_ms, median_ms, write_paper_models

RNG = np.random.default_rng(0)


def paper_rows(folder, networks, frames):
    """Ours starts from a frame's bytes on the host, so it also pays for the upload and the resizing."""
    (embed, forecast), (masks,) = (network.live for network in networks)
    frame, points = Frame(0, RNG.integers(0, 256, (480, 640, 3), np.uint8)), RNG.random((2, 40, 3), np.float32)

    def usst(_):
        forecast([embed.keep(frames.picture(frame).thumbnail().pixels())] * 24, points)

    def egogan(_):
        masks([frames.picture(frame).shrunk(fitted_size(*frame.size)).pixels()] * PAPER_FRAMES)

    one_hand, video = eager_ms(folder, "cuda", 10)
    ours = median_ms(usst, 100)
    yield "paper USST, two hands, against an eager window for each", ours, 2 * one_hand
    yield "paper USST, two hands, against one eager window", ours, one_hand
    yield "paper EgoGAN, against eager", median_ms(egogan, 100), video


def image_rows(frames):
    for width, height in ((640, 480), (1280, 720)):
        lens = Intrinsics(width, width, width / 2, height / 2)
        depth = RawDepth(RNG.integers(300, 3000, (height, width), np.uint16), 0.001)
        registration = Registration(lens, (width, height), lens, (width, height), np.eye(4))
        for name, channels, register in (("rgb8, aligned depth", 3, None), ("yuyv, unregistered", 2, registration)):
            colour = RawColour(RNG.integers(0, 256, (height, width, channels), np.uint8), name[:4])
            parts = 0, colour, depth, lens, register
            times = [
                median_ms(lambda _, f=f, p=parts: f.picture(f.convert(*p)).shrunk(INPUT_SIZE).pixels(), 100)
                for f in (frames, ON_CPU)
            ]
            yield f"{width}x{height} {name}, against the CPU", *times


def main():
    configure_process()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    with TemporaryDirectory() as temporary:
        folder = write_paper_models(Path(temporary))
        for device, models in (("cpu", None), ("cuda", None), ("cuda", folder)):
            print(*bench(Job(None, device=device, models=models), (640, 480), 300), "", sep="\n", flush=True)
        networks, device = load_networks(["usst", "egogan"], "cuda", folder)
        rows = [*paper_rows(folder, networks, device.frames), *image_rows(device.frames)]
    cells = [[name, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}"] for name, ours, peer in rows]
    print("\n".join(aligned([["", "ours ms", "peer ms", "times faster"], *cells])))


if __name__ == "__main__":
    main()
