"""The `paper` presets with random weights, and their plain eager timings."""

import json
import time

import numpy as np
import torch

from ego_forecast_ros.networks.load import ARCHITECTURES, load_network
from ego_forecast_ros.networks.weights import FORMAT_VERSION
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import MASK_HORIZONS_S

USST_STEPS = 40
USST_OBSERVED = 24
VIDEO_SHAPE = (1, 3, 8, 256, 352)  # what a 640x480 camera gives EgoGAN
USST_REPEATS = 3  # it is much quicker than EgoGAN, so it is timed more often

MODELS = {
    "usst": (
        "PaperUsst",
        {"backbone": "resnet18", "steps": USST_STEPS, "target": "global", "normalisation": "egopat3d"},
    ),
    "egogan": ("PaperEgoGan", {"backbone": "resnet50", "head_motion": "gan", "horizons_s": list(MASK_HORIZONS_S)}),
}


def write_paper_models(folder):
    for name, (architecture, config) in MODELS.items():
        state = ARCHITECTURES[architecture](**config).state_dict()
        np.savez(folder / f"{name}.npz", **{key: value.numpy() for key, value in state.items()})
        card = {"format_version": FORMAT_VERSION, "architecture": architecture, "config": config}
        (folder / f"{name}.json").write_text(json.dumps(card))
    return folder


def median_ms(step, count, warm_up=1):
    """Time `count` calls of `step`, which takes the call's index, after some untimed ones."""
    times_ms = []
    for index in range(warm_up + count):
        started_s = time.perf_counter()
        step(index)
        times_ms.append(1000 * (time.perf_counter() - started_s))
    return np.median(times_ms[warm_up:])


def eager_ms(folder, device, count):
    """Time plain float32 torch on whole windows, from normalised inputs on the device to outputs on the host.

    Return USST's time for one hand, which is what its authors forecast, and EgoGAN's.
    """
    weights = read_weights(folder)
    usst = load_network(weights["usst"]).eval().to(device)
    egogan = load_network(weights["egogan"]).eval().to(device)
    images = torch.rand(USST_STEPS, 3, 64, 64, device=device)
    points = torch.rand(1, USST_STEPS, 3, device=device)
    observed = torch.tensor([USST_OBSERVED], device=device)
    video = torch.rand(VIDEO_SHAPE, device=device)

    def run_usst(_):
        positions, *_ = usst(usst.embed(images)[None], points, observed)
        positions.cpu()

    def run_egogan(_):
        masks, _ = egogan(video)
        masks.cpu()

    with torch.inference_mode():
        return median_ms(run_usst, USST_REPEATS * count, warm_up=count), median_ms(run_egogan, count, warm_up=count)


def print_comparison(rows, decimals):
    """Each row is a name, our time and the peer's time, in milliseconds."""
    table = [["", "ours ms", "peer ms", "times faster"]]
    for name, ours_ms, peer_ms in rows:
        table.append([name, f"{ours_ms:.{decimals}f}", f"{peer_ms:.{decimals}f}", f"{peer_ms / ours_ms:.1f}"])
    print("\n".join(aligned(table)))
