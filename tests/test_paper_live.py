"""The `paper` presets in the live pipeline."""

import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError, Forecaster, TrackState, TrajectoryForecaster
from ego_forecast_ros.drawing.overlay import draw_overlay
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.masks.split import split_by_hand
from ego_forecast_ros.networks.egogan_paper_inputs import fit_frame
from ego_forecast_ros.networks.live import live_parts
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.usst_paper_inputs import Targets
from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxGraph
from ego_forecast_ros.runtimes.with_torch import Eager, PaperNetwork
from ego_forecast_ros.trajectories.calibration import ErrorCalibration

from helpers import evaluate, stamp, train
from miniatures import golden_state, write_authors_checkpoint


def test_streaming_equals_the_published_computation_on_a_whole_window(authors_usst, rendered, monkeypatch):
    embedded, keep = [], OnnxGraph.keep
    monkeypatch.setattr(OnnxGraph, "keep", lambda self, image: embedded.append(image.shape) or keep(self, image))
    forecaster = TrajectoryForecaster("cpu", authors_usst)
    outputs = [forecaster.step(f.stamp_ns, t.world_T_camera, t.palms_m, f.rgb) for f, t in rendered[:30]]
    assert embedded == [(64, 64, 3)] * 30
    assert [outputs[n].states[1] for n in (10, 29)] == [TrackState.WARMING_UP, TrackState.FORECAST]

    with pytest.raises(EgoForecastError, match=r"rgb must be an \(H, W, 3\) uint8 array, got .* float64"):
        forecaster.step(stamp(30), np.eye(4), np.ones((2, 3)), np.zeros((480, 640, 3)))

    window, world_T_first = rendered[6:30], rendered[6][1].world_T_camera
    x, y, z = transform(invert(world_T_first), np.array([truth.palms_m[1] for _, truth in window])).T
    (fx, fy), (cx, cy) = (1808.20276, 1807.94556), (1942.28662, 1123.82178)
    points, video = np.zeros((40, 3), np.float32), np.zeros((40, 64, 64, 3), np.float32)
    points[:24] = (
        np.column_stack([((fx * x / z + cx) / 4).clip(0, 959) / 960, ((fy * y / z + cy) / 4).clip(0, 539) / 540, z / 3])
        - 0.5
    )
    video[:24] = [(f.rgb[np.arange(64) * 480 // 64][:, np.arange(64) * 10] / 255 - 0.5) / 0.5 for f, _ in window]
    network = load_network(read_weights(authors_usst)["usst"]).eval().requires_grad_(False)
    embeddings = network.embed(torch.from_numpy(video).permute(0, 3, 1, 2)[None])
    u, v, w = network(embeddings, torch.from_numpy(points)[None], torch.tensor([24]))[0][0, 24:].numpy().T + 0.5
    expected_m = np.column_stack([(3840 * u - cx) * 3 * w / fx, (2160 * v - cy) * 3 * w / fy, 3 * w])
    assert_allclose(outputs[-1].positions_m[1, :16], transform(world_T_first, expected_m), atol=1e-4)
    assert np.isnan(outputs[-1].positions_m[:, 16:]).all()
    assert_array_equal(np.isfinite(outputs[-1].covariances_m2).all((2, 3)), np.isfinite(outputs[-1].positions_m).all(2))


@pytest.mark.parametrize(
    ("keys", "name", "slot", "target", "horizon"),
    [
        ("usst_res18_3d", "usst_res18_local3d_500.pth", "usst", "local", 16),
        ("usst_res18_2d", "usst_res18_2d_500.pth", "usst_image", "2d", 16),
        ("usst_vit_3d", "usst_vit_final_500.pth", "usst", "global", 16),
        ("usst_h2o_res18_3d", "usst_res18_final_350.pth", "usst", "global", 26),
    ],
)
def test_each_authors_variant_takes_its_place_in_the_pipeline(frames, tmp_path, keys, name, slot, target, horizon):
    forecaster = Forecaster("cpu", write_authors_checkpoint(tmp_path / name, keys))
    assert forecaster.weights[slot].config["target"] == target
    assert f"{slot} is {tmp_path / name} (paper preset)" in str(forecaster)
    result = [forecaster.step(frame) for frame in frames[:33]][-1]
    future = result.future_palms_px if target == "2d" else result.trajectories.positions_m
    assert np.isfinite(future).all((0, 2)).tolist() == [n < horizon for n in range(30)]
    assert np.isfinite(result.future_masks).all()
    assert draw_overlay(frames[32], result).shape == frames[32].rgb.shape


@given(st.sampled_from(["global", "local"]), st.sampled_from(["egopat3d", "h2o"]), st.integers(0, 60))
def test_normalisation_round_trips_inside_the_view(rendered, target, normalisation, start):
    poses = np.array([truth.world_T_camera for _, truth in rendered[start : start + 9]])
    track_m, targets = poses[:, :3, 3] + 0.5 * poses[:, :3, 2] + 0.1 * poses[:, :3, 0], Targets(target, normalisation)
    points = targets.encode(track_m, targets.reference(poses))
    assert abs(points).max() < 1
    assert_allclose(targets.decode(points, targets.reference(poses)), track_m, atol=1e-9)


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_calibrated_regions_start_wide_and_settle_on_95_percent(rate_hz):
    rng, calibration, spread_m = np.random.default_rng(0), ErrorCalibration(), np.linspace(0.01, 0.1, 30)[:, None]
    inside = []
    for index in range(900):
        forecast_m = rng.normal(0, spread_m, (2, 30, 3))
        covariances_m2 = calibration.step(stamp(index, rate_hz), np.zeros((2, 3)), forecast_m)
        inside.append((forecast_m**2).sum(2) / covariances_m2[..., 0, 0] <= 7.815)
    assert np.all(inside[:30])
    assert_allclose(np.mean(inside[450:], (0, 1))[[2, 14, 29]], 0.95, atol=0.03)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {"w": Trap()}}, tmp_path / "zipped.pth")
    (tmp_path / "bare.pth").write_bytes(pickle.dumps(Trap(), 2))
    for name in ("zipped.pth", "bare.pth"):
        with pytest.raises(EgoForecastError, match=f"{name} as a torch checkpoint"):
            Forecaster(models=tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_mismatched_weights_name_the_file_and_each_fault(tmp_path):
    state = golden_state("usst_res18_3d") | {"extra": torch.zeros(1), "predict.fc1.bias": torch.zeros(5)}
    del state["encoder_vis.norm.bias"]
    torch.save({"model": state}, tmp_path / "odd.pth")
    faults = r"odd\.pth.*lacks encoder_vis\.norm\.bias.*unexpected extra.*predict\.fc1\.bias is \(5,\), not \(128,\)"
    with pytest.raises(EgoForecastError, match=faults):
        Forecaster(models=tmp_path / "odd.pth")


@pytest.fixture(scope="module")
def paper_egogan(datasets, tmp_path_factory):
    """A `paper` EgoGAN after a step on EGTEA, which has no one-second horizon."""
    folder = tmp_path_factory.mktemp("paper_egogan")
    assert train("egogan", datasets["egtea"], folder, "--preset=paper", "--steps=1", "--batch-size=1") == 0
    return folder


def test_paper_egogan_reads_every_ninth_frame_and_withholds_a_horizon_it_lacks(paper_egogan, frames):
    forecaster = Forecaster("cpu", paper_egogan)
    tracking = [forecaster.track(frame) for frame in frames[:70]][-1]
    assert_array_equal(tracking.mask_inputs.window, [fit_frame(frame.rgb) for frame in frames[6:70:9]])
    masks = forecaster.forecast_masks(tracking).future_masks
    assert masks.shape == (3, 2, 256, 352)
    assert np.isfinite(masks).all((1, 2, 3)).tolist() == [True, True, False]


def test_a_horizon_that_the_model_lacks_is_not_scored(datasets, paper_egogan, tmp_path):
    for out, options, expected in (
        ("shipped", [], [True, False, True]),
        ("paper", ["--models", paper_egogan], [True] * 3),
    ):
        table = evaluate(datasets["egtea"], tmp_path / out, *options)["masks"]
        assert [r["f1"] is not None for r in table if (r["method"], r["protocol"]) == ("model", "strict")] == expected


def test_live_paper_egogan_gives_the_plain_networks_masks(frames, tmp_path):
    torch.save(golden_state("egogan"), tmp_path / "egogan.pth")
    config = {"backbone": "resnet50", "head_motion": "gan", "horizons_s": []}
    paper = PaperNetwork(Weights("PaperEgoGan", config, tmp_path / "egogan.pth"))
    video = np.array([frame.rgb[::5, ::5] for frame in frames[:64:8]])
    ours, plain = paper.live[0](list(video))[0], Eager(live_parts(paper.network)[0])(video)[0]
    assert abs(ours - plain).max() < 1e-4 < plain.std()


def test_a_single_mask_is_split_by_the_nearer_hand():
    current = np.zeros((2, 48, 64), np.float32)
    current[0, 20, 50] = current[1, 20, 10] = 1  # crossed hands
    left, right = split_by_hand(np.ones((1, 96, 128), np.float32), current)[0]
    assert left[:, 66:].all() and right[:, :56].all() and (left + right == 1).all()
    current[1] = 0
    assert split_by_hand(np.ones((1, 96, 128), np.float32), current)[0, 0].all()
