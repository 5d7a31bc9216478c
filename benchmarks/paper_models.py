"""The `paper` presets with random weights, and their plain eager timings."""

import json
import time

import numpy as np
import torch

from ego_forecast_ros.networks.load import ARCHITECTURES, load_network
from ego_forecast_ros.networks.weights import FORMAT_VERSION
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.support.timing import MASK_HORIZONS_S

MODELS = {
    "usst": ("PaperUsst", {"backbone": "resnet18", "steps": 40, "target": "global", "normalisation": "egopat3d"}),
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
    times_ms = []
    for index in range(warm_up + count):
        began_s = time.perf_counter()
        step(index)
        times_ms.append(1000 * (time.perf_counter() - began_s))
    return np.median(times_ms[warm_up:])


def eager_ms(folder, device, count):
    """Plain float32 torch over whole windows, from normalised inputs on the device to outputs on the host.

    Returns USST for one hand, as its authors forecast, and EgoGAN.
    """
    weights = read_weights(folder)
    usst, egogan = (load_network(weights[name]).eval().to(device) for name in ("usst", "egogan"))
    window, points, video = (
        torch.rand(shape, device=device) for shape in ((40, 3, 64, 64), (1, 40, 3), (1, 3, 8, 256, 352))
    )
    observed = torch.tensor([24], device=device)
    with torch.inference_mode():
        return (
            median_ms(lambda _: usst(usst.embed(window)[None], points, observed)[0].cpu(), 3 * count, count),
            median_ms(lambda _: egogan(video)[0].cpu(), count, count),
        )
