import csv
import json
from dataclasses import replace

import numpy as np

from ego_forecast_ros.cli.main import main
from ego_forecast_ros.scene.bag import write_bag


def test_run_reports_zones_and_faults(frames, results, tmp_path, caplog):
    frozen = [replace(frame, rgb=frames[min(index, 10)].rgb) for index, frame in enumerate(frames[:25])]
    write_bag(tmp_path / "bag", [*frozen, replace(frozen[-1], stamp_ns=frames[60].stamp_ns)])
    zones = [
        {"name": "=palm, établi", "position_m": results[8].palms_m[1].tolist(), "radius_m": 0.02},
        {"name": "far", "position_m": [5, 0, 0], "radius_m": 0.1},
    ]
    (tmp_path / "zones.yaml").write_text(json.dumps({"frame": "ego_odom", "zones": zones}))
    assert main(["run", str(tmp_path / "bag"), f"--zones={tmp_path / 'zones.yaml'}", f"--out={tmp_path / 'out'}"]) == 0

    def rows(name):
        return list(csv.DictReader((tmp_path / "out" / name).read_text("utf-8").splitlines()))

    palm, far = rows("zones.csv")[16:18]
    assert (palm["zone"], palm["state"], far["state"]) == ("'=palm, établi", "occupied", "clear")
    assert "right" in palm["parts"].split()
    assert {(row["state"], row["reason"]) for row in rows("zones.csv")[42:50]} == {("unknown", "repeated colour")}
    faults = {row["cause"]: row for row in rows("faults.csv")}
    assert 0 < int(faults["repeated colour"]["first_stamp_ns"]) - frames[10].stamp_ns < 0.35e9
    assert int(faults["stale"]["last_stamp_ns"]) == frames[60].stamp_ns
    assert caplog.text.count("repeated colour") == 1
    with np.load(tmp_path / "out/forecasts.npz") as arrays:
        assert np.isfinite(arrays["body_ends_m"][8]).all()
