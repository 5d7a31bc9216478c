"""The `paper` presets with random weights, for timing."""

import json

import numpy as np

from ego_forecast_ros.networks.load import ARCHITECTURES
from ego_forecast_ros.runtimes.weights import FORMAT_VERSION
from ego_forecast_ros.timing import MASK_HORIZONS_S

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
