"""A CUDA graph replays kernels only, so a network may neither read a value back nor make a tensor on the host.

Both show on torch's `meta` device, whose tensors have shapes and no values.
"""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.folding import for_inference
from ego_forecast_ros.networks.live import MasksFromParts, live_parts
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.runtimes.find import find_weights


class OffTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        outputs = operator(*args, **kwargs or {})
        assert all(x.is_meta for x in tree_leaves((args, kwargs, outputs)) if torch.is_tensor(x)), operator
        return outputs


def run_as_captured(module, examples):
    module, inputs = for_inference(module, "meta"), [example.to("meta") for example in examples]
    with OffTheHost():
        return module(*inputs)


def shipped(name):
    return load_network(find_weights()[name])


@pytest.mark.parametrize(
    "modules",
    [
        lambda: map(shipped, ("segmenter", "verifier", "usst", "usst_image")),
        lambda: [Usst(dimensions=3, width=16, heads=2, layers=1, tokens=6, transitions=2, summary=16, visual=8)],
        lambda: [MasksFromParts(shipped("egogan"), habit=True)],
        lambda: live_parts(PaperUsst("resnet18", 40, "global", "egopat3d")),
        lambda: live_parts(PaperUsst("vit", 40, "2d", "egopat3d")),
        lambda: live_parts(PaperEgoGan("resnet50", "gan", [])),
    ],
    ids=["realtime", "visual USST", "realtime EgoGAN", "ResNet USST", "ViT USST", "paper EgoGAN"],
)
def test_every_live_network_can_be_captured(modules, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know that device
    for module in modules():
        assert all(output.is_meta for output in tree_leaves(run_as_captured(module, module.example_inputs())))


@pytest.mark.parametrize("forward", [lambda _, x: x * int(x.sum()), lambda _, x: x[torch.tensor([1, 0])]])
def test_what_a_graph_cannot_hold_is_caught(forward):
    with pytest.raises((AssertionError, RuntimeError), match=r"meta tensors|aten\."):
        run_as_captured(type("Faulty", (torch.nn.Module,), {"forward": forward})(), [torch.ones(2)])
