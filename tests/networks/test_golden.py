"""The `paper` presets against outputs of the authors' own code."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.folding import for_inference
from ego_forecast_ros.networks.load import describe_authors_usst, load_network
from ego_forecast_ros.training.usst.paper import paper_loss

from miniatures import GOLDEN, golden_state, uniform, write_authors_checkpoint


def tensor(array):
    return torch.from_numpy(array.astype(np.float32))


def assert_golden(actual, expected):
    assert_allclose(actual.detach().numpy(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", ["res18_3d", "vit_3d", "res18_2d", "h2o_res18_3d"])
def test_usst_matches_every_golden_case(variant, tmp_path):
    weights = describe_authors_usst(write_authors_checkpoint(tmp_path / "usst.pth", f"usst_{variant}"))
    network, golden = load_network(weights).eval(), np.load(GOLDEN / "usst_golden.npz")
    weights.state_path.unlink()
    steps, dimensions = weights.config["steps"], int(variant[-2])
    hooked = {}
    for name, key in (("encoder_vis", "enc_vis"), ("encoder_traj", "enc_traj"), ("transition", "emission")):
        network.get_submodule(name).register_forward_hook(lambda _, __, out, key=key: hooked.update({key: out[0]}))
    cases, batch = [case for case in "ab" if f"{variant}.{case}.traj" in golden], []
    assert cases == (["a", "b"] if variant in ("res18_3d", "vit_3d") else ["a"])
    for case in cases:
        prefix = f"{variant}.{case}"
        length = len(golden[f"{prefix}.traj"])
        observed = torch.tensor([6 * length // 10])
        start, phase = (uniform(f"input.{case}.{name}", (1, dimensions)) for name in ("start", "phase"))
        points = tensor(0.3 * start + 0.2 * np.sin(0.15 * np.arange(steps)[:, None] + 3 * phase))[None]
        video = tensor(uniform(f"input.{case}.video", (1, 3, steps, 64, 64))).transpose(1, 2)
        with torch.no_grad():
            embeddings = network.embed(video[:, : 6 * steps // 10])
            outputs = network(embeddings, points, observed)
        for key, output in zip(("traj", "unct", "velo"), outputs, strict=True):
            assert_golden(output[0, :length], golden[f"{prefix}.{key}"])
        assert float(paper_loss(outputs, points, observed, torch.tensor([length]))) == pytest.approx(
            golden[f"{prefix}.loss"], 1e-5
        )
        if case == "a":
            for key, value in (hooked | {"frame_embed": embeddings[0]}).items():
                assert_golden(value, golden[f"{prefix}.{key}"])
        batch.append((embeddings, points, observed))
    for either in (network, for_inference(network)):
        for case, positions in zip(cases, either(*map(torch.cat, zip(*batch, strict=True)))[0], strict=True):
            expected = golden[f"{variant}.{case}.traj"]  # samples of different lengths share a batch
            assert_golden(positions[: len(expected)], expected)


def test_egogan_matches_the_golden_outputs():
    network, golden = (
        PaperEgoGan("resnet50", "gan", []).eval().requires_grad_(False),
        np.load(GOLDEN / "egogan_golden.npz"),
    )
    network.load_state_dict(golden_state("egogan"))
    for case, size, stride in (("a", (224, 224), 3), ("b", (64, 96), 1)):
        features = network.encode(tensor(2 * uniform(f"input.{case}.video", (1, 3, 8, *size))))
        for n, stage in enumerate(features, start=1):
            assert_golden(stage[0].mean((2, 3)), golden[f"{case}.e{n}_mean"])
        motion = network.motion(features, None)
        assert_golden(motion, golden[f"{case}.motion"])
        assert_golden(network.decode(features, motion)[..., ::stride, ::stride], golden[f"{case}.logits"])
    folded = for_inference(network)
    features = folded.encode(tensor(2 * uniform("input.b.video", (1, 3, 8, 64, 96))))
    assert_golden(folded.decode(features, folded.motion(features, None)), golden["b.logits"])
    assert_golden(
        network.decode(features, tensor(100 * uniform("input.b.motion", (1, 2, 4, 2, 3)))), golden["b.logits_forced"]
    )
    for motion, key in ((golden["a.motion"], "a.disc"), (uniform("input.a.motion", (1, 2, 4, 7, 7)), "a.disc_random")):
        assert_golden(network.discriminator(tensor(motion)).sigmoid(), golden[key])
