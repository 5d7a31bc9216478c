import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import (
    EgoForecastError,
    read_zones,
)
from ego_forecast_ros.head.marker import read_marker
from ego_forecast_ros.support.placement import Link
from ego_forecast_ros.workspace.shapes import ZoneShapes, columns

from helpers import REPOSITORY, at


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_workspace_files_open_however_they_were_saved(tmp_path, encoding):
    for name in ("zones", "marker"):
        text = (REPOSITORY / f"examples/{name}.yaml").read_text().replace("fixture", "établi")
        (tmp_path / f"{name} é.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert [zone.name for zone in read_zones(tmp_path / "zones é.yaml").zones] == ["établi", "tool"]
    assert_allclose(read_marker(tmp_path / "marker é.yaml").robot_T_marker, at(0.5, yaw_rad=np.pi / 2), atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius_m", "radius", "the nearest is 'radius_m'"),
        ("0.12", "-1", "radius_m must be a number from 0"),
        ("0.12", ".nan", "radius_m must be"),
        ("name: tool", "name: fixture", "two zones"),
        ("rpy_deg: [0, 0, 15]", "radius_m: 1", "either size_m"),
        ("frame: base_link", "", "lacks frame"),
        ("format_version: 1", "format_version: 2", "format version 2"),
        ("zones:", "zones: [", "cannot read"),
    ],
)
def test_a_bad_zones_file_is_refused_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "z.yaml").write_text((REPOSITORY / "examples/zones.yaml").read_text().replace(old, new))
    with pytest.raises(EgoForecastError, match=message):
        read_zones(tmp_path / "z.yaml")


def test_a_capsule_runs_along_its_own_z_in_its_own_frame(tmp_path):
    link = "{name: link, frame: /tool0, position_m: [0, 0, 0], rpy_deg: [0, 90, 0], radius_m: 0.1, length_m: 0.6}"
    (tmp_path / "z.yaml").write_text(f"frame: base_link\nzones: [{link}]")
    workspace = read_zones(tmp_path / "z.yaml")
    assert workspace.frames == {"tool0"}
    points_m = np.array([[0.5, 0, 0], [0.25, 0.3, 0], [0, 0, 0.4]])
    shapes = ZoneShapes(workspace)
    sweep = shapes.sweep(shapes.place({"tool0": Link(at(2))}), np.ones(3), np.zeros(1))
    assert_allclose(sweep.distances_m(columns(points_m[None] + (2, 0, 0), np.ones(3))), [[[0.1, 0.2, 0.3]]], atol=1e-6)
