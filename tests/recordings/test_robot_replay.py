"""`run` and `evaluate` on a bag whose TF holds the head, a driving base and its tool."""

import csv
import json
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import Estimate
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.settings import OPTICAL_FRAME

from helpers import at, report, write_folder

FRAMES = 16
TOOL_FRAMES = 13  # after which the arm's driver stops
LATENESS_NS = 40_000_000  # so that each image is logged before its transforms


def room_T_base(index):
    return at(1 + index / 30, yaw_rad=0.5)


@pytest.fixture(scope="module")
def cell(rendered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cell")
    logged = []
    for index, (frame, truth) in enumerate(rendered[:FRAMES]):
        stamp_ns = frame.stamp_ns
        room = messages.header(stamp_ns, "room")
        edges = [
            messages.transform(room, OPTICAL_FRAME, truth.world_T_camera),
            messages.transform(room, "base_link", room_T_base(index)),
        ]
        if index < TOOL_FRAMES:
            base_T_tool = invert(room_T_base(index)) @ at(*truth.palms_m[1])
            edges.append(messages.transform(messages.header(stamp_ns, "base_link"), "tool0", base_T_tool))
        logged += [(stamp_ns, *each) for each in camera_messages(messages, frame, OPTICAL_FRAME).items()]
        logged.append((stamp_ns + LATENESS_NS, "/tf", messages.make("tf2_msgs/TFMessage", transforms=edges)))
        logged.append(
            (stamp_ns + LATENESS_NS, "/head", messages.odometry(room, "head", Estimate(truth.world_T_camera)))
        )
    with closing(BagFile(folder / "bag")) as bag:
        for logged_ns, topic, message in sorted(logged, key=lambda each: each[0]):
            bag.write(topic, logged_ns, message)
    zones = [
        {"name": "tool", "frame": "tool0", "position_m": [0, 0, 0], "radius_m": 0.02, "length_m": 0.1},
        {"name": "deck", "position_m": [5, 0, 0], "radius_m": 0.1},
    ]
    (folder / "zones.yaml").write_text(json.dumps({"frame": "base_link", "zones": zones}))
    return folder


def run(cell, out, *options):
    assert main(["run", str(cell / "bag"), f"--out={out}", *options]) == 0
    with np.load(out / "forecasts.npz") as arrays:
        return dict(arrays)


def test_a_driving_target_frame_moves_the_results_but_not_the_hands(cell, rendered, tmp_path):
    in_room = run(cell, tmp_path / "room", "--pose-topic=/head")
    in_base = run(cell, tmp_path / "base", "--target-frame=base_link", f"--zones={cell / 'zones.yaml'}")
    for index in (10, FRAMES - 1):
        assert_allclose(in_room["palms_m"][index], rendered[index][1].palms_m, atol=0.03)
        for name in ("palms_m", "positions_m", "body_ends_m"):
            in_room_m = transform(room_T_base(index), in_base[name][index])
            assert_allclose(in_room_m, in_room[name][index], atol=1e-4, equal_nan=False)

    rows = list(csv.DictReader((tmp_path / "base/zones.csv").read_text().splitlines()))
    tool, deck = rows[20:22]
    assert (tool["state"], tool["distance_m"], deck["state"]) == ("occupied", "0.000", "clear")
    assert float(deck["distance_m"]) > float(deck["plausible_distance_m"]) > 2
    assert {(row["state"], row["reason"]) for row in rows[2 * TOOL_FRAMES :]} == {("unknown", "stale transform")}
    assert "base_link -> tool0" in (tmp_path / "base/faults.csv").read_text()


def test_evaluate_takes_the_head_from_tf(cell, tmp_path):
    (scores,) = report([cell / "bag", "--target-frame=nowhere"], tmp_path / "out")
    assert any("no transform" in note for note in scores["notes"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pose-topic=/mocap"], "its pose topics: /head"),
        (["--pose-mount=0 0 0 0 0 0 1"], "no effect without --pose-topic"),
        (["--zones=zones.yaml"], "the zones are in frame 'base_link'"),
    ],
)
def test_what_the_bag_cannot_give_is_refused(cell, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(cell)
    assert main(["run", "bag", f"--out={tmp_path / 'out'}", *options]) == 1
    assert message in capsys.readouterr().err


def test_a_target_frame_needs_a_bag(frames, tmp_path, capsys):
    folder = write_folder(tmp_path / "in", frames[:2])
    assert main(["run", str(folder), f"--out={tmp_path / 'out'}", "--target-frame=base_link"]) == 1
    assert "only a ROS bag holds TF" in capsys.readouterr().err
