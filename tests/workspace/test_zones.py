import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import (
    EgoForecastError,
    TrackState,
    Trajectories,
    ZoneMonitor,
    ZoneState,
    read_zones,
)
from ego_forecast_ros.head.marker import read_marker
from ego_forecast_ros.support.timing import OFFSETS_S
from ego_forecast_ros.workspace.zones import Workspace, Zone

from helpers import REPOSITORY, at, stamp, straight

NOWHERE = np.full((2, 3), np.nan)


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


def monitor():
    """A turned box whose near face is at x = 0.5, and a sphere out of reach."""
    box, sphere = Zone("box", at(0.6, yaw_rad=np.pi / 2), np.array([1, 0.2, 1])), Zone("far", at(3), np.zeros(3), 0.3)
    return ZoneMonitor(Workspace("robot", [box, sphere]))


@pytest.mark.parametrize(
    ("start_m", "speed_m_s", "state", "probability", "earliest_s"),
    [
        (0, 0, "CLEAR", 0, np.inf),
        (0, 0.8, "PREDICTED", 1, 0.467),
        (0, 0.4, "PREDICTED", 0.5, 0.933),
        (0.45, -1, "OCCUPIED", 1, 0),
    ],
)
def test_a_zone_reports_a_known_approach(start_m, speed_m_s, state, probability, earliest_s):
    report = monitor().step(0, at(), *straight([start_m, 0, 0], [speed_m_s, 0, 0]))
    assert report.states.tolist() == [[ZoneState.CLEAR, ZoneState[state]], [ZoneState.CLEAR] * 2]
    assert report.probabilities[0, 1] == pytest.approx(probability, abs=0.06)
    assert report.earliest_s[0, 1] == pytest.approx(earliest_s, abs=0.002)


def test_an_unseen_hand_may_be_anywhere_it_could_reach_and_a_lost_pose_is_never_clear():
    zones, unseen = monitor(), Trajectories((TrackState.NOT_SEEN,) * 2)
    zones.step(stamp(0), at(), *straight([-0.4, 0, 0], [0, 0, 0]))
    reports = [zones.step(stamp(n), at(), NOWHERE, unseen) for n in range(1, 16)]
    assert_allclose([report.earliest_s[0, 1] for report in reports], (0.4 - OFFSETS_S[:15]).clip(0), atol=1e-6)
    assert {tuple(report.states[:, 1]) for report in reports} == {(ZoneState.UNKNOWN, ZoneState.CLEAR)}
    assert (zones.step(stamp(16), None, NOWHERE, unseen).states == ZoneState.UNKNOWN).all()
    assert zones.step(stamp(17), at(), NOWHERE, unseen).states.tolist() == [
        [ZoneState.UNKNOWN] * 2,
        [ZoneState.CLEAR] * 2,
    ]
