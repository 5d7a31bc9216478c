import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros.masks import head_motion

from helpers import evaluate, row
from miniatures import FLOW_BYTES


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.5, 2))
def test_head_motion_survives_both_layouts(x, y, aspect):
    flow = np.zeros((30, 2, 3, 4)) + np.array([x, y])[:, None, None]
    paper = head_motion.paper_motion(head_motion.flow_from_realtime(head_motion.realtime_motion(flow)), aspect)
    assert_allclose(paper[1] * 20, y * 256 / 48, atol=1e-5)
    assert_allclose(head_motion.flow_from_paper(paper, aspect), flow, atol=1e-5)


def test_trajectory_metrics_on_a_straight_line_that_leaves_the_view(datasets, authors_usst, tmp_path, capsys):
    root = shutil.copytree(datasets["egopat3d"], tmp_path / "line")
    line_m = np.array([0, 0, 0.3]) + np.arange(40)[:, None] * [0.01, 0, 0]
    next(root.glob("*/trajectory_repair/5/*/*")).write_bytes(
        pickle.dumps({"traj2d": np.zeros((40, 2)), "traj3d": line_m})
    )
    np.save(next(root.glob("*/odometry/5/*/*")), np.tile(np.eye(4), (40, 1, 1)))
    table = evaluate(root, tmp_path, "--models", authors_usst)["trajectories"]

    def scores(method, protocol, space="3D (m)"):
        found = row(table, method=method, protocol=protocol, space=space)
        return found["ade"], found["fde"]

    assert scores("hold still", "strict") == pytest.approx((0.085, 0.16))
    assert scores("constant velocity", "strict") == pytest.approx((0, 0), abs=1e-9)
    assert scores("damped velocity", "strict")[1] == pytest.approx(0.16 - 0.09 * (1 - 0.9**16))
    edge_m = (959 * 4 - 1942.28662) / 1808.20276 * 0.3
    assert scores("hold still", "paper")[1] == pytest.approx(edge_m - 0.23)
    assert scores("hold still", "paper", "2D from 3D (image shares)")[1] == pytest.approx((959 - 832) / 960, abs=0.002)
    assert scores("model", "paper") != scores("model", "strict")
    assert "paper: the truth is clamped" in capsys.readouterr().out


def test_the_shipped_models_beat_holding_still_on_h2o(datasets, tmp_path):
    table = evaluate(datasets["h2o"], tmp_path)["trajectories"]
    model, still = (row(table, method=method, space="3D (m)") for method in ("model", "hold still"))
    assert model["clips"] == 3
    assert model["ade"] < still["ade"]


def test_masks_are_scored_by_both_protocols_beside_baselines(datasets, tmp_path):
    scores = evaluate(datasets["epic"], tmp_path)
    paper, strict = (row(scores["masks"], method="model", protocol=p, horizon_s=1 / 30) for p in ("paper", "strict"))
    assert min(paper["f1"], strict["f1"]) > 80
    still = [row(scores["masks"], method="hold still", protocol="strict", horizon_s=t)["f1"] for t in (1 / 30, 1.0)]
    assert still[0] > still[1]
    true_px = 20 * np.linalg.norm(2 * np.array(FLOW_BYTES) / 255 - 1)
    assert row(scores["head_motion"], method="hold still")["epe_px"] == pytest.approx(true_px, 0.1)
