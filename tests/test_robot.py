import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import (
    EgoForecastError,
    Estimate,
    ForecastClient,
    Forecaster,
    NoForecastError,
    TrackState,
    Trajectories,
    ZoneMonitor,
    ZoneState,
    read_zones,
)
from ego_forecast_ros.cli import main
from ego_forecast_ros.cloud import pack_points
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector, transform
from ego_forecast_ros.odometry.external import PoseTrack, decode_pose, parse_mount
from ego_forecast_ros.robot.marker import MarkerFinder, read_marker
from ego_forecast_ros.robot.zones import Workspace, Zone
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.timing import OFFSETS_S
from ego_forecast_ros.topics.bag import messages

from support import REPOSITORY, call, stamp, unavailable

NOWHERE = np.full((2, 3), np.nan)


def at(x=0.0, y=0.0, z=0.0, yaw_rad=0.0):
    return pose_from(rotation_from_vector([0, 0, yaw_rad]), (x, y, z))


def straight(palm_m, velocity_m_s, sigma_m=0.01):
    """The right hand's palms and forecast; the left rests far away."""
    palms_m = np.array([[-9, 0, 0], palm_m], float)
    positions_m = palms_m[:, None] + np.array([[0, 0, 0], velocity_m_s])[:, None] * OFFSETS_S[:, None]
    return palms_m, Trajectories(
        (TrackState.FORECAST,) * 2, positions_m, np.tile(sigma_m**2 * np.eye(3), (2, 30, 1, 1))
    )


@given(st.floats(0, 1))
def test_poses_are_interpolated_and_the_mount_applied(share):
    track = PoseTrack(parse_mount("0.1, 0, 0, 0, 0, 0, 1"))
    track.add(0, Estimate(at(0)))
    track.add(10**8, Estimate(at(0.2, yaw_rad=1), np.diag([0, 0, 0, 0, 0, 0.01])))
    camera = track.at(round(share * 10**8))
    assert_allclose(camera.pose, at(0.2 * share, yaw_rad=share) @ at(0.1), atol=1e-6)
    assert camera.covariance[:3, :3].trace() == pytest.approx(1e-4 * (round(share * 10**8) > 0))


@pytest.mark.parametrize(
    ("later_ns", "later", "asked_ns"),
    [(10**7, at(), 10**7 + 1), (10**7, at(), -1), (10**9, at(), 5), (10**7, None, 5), (10**7, at(1), 5)],
    ids=["too new", "too old", "a gap", "invalid", "a jump"],
)
def test_a_pose_is_withheld_rather_than_guessed(later_ns, later, asked_ns):
    track = PoseTrack()
    track.add(0, Estimate(at()))
    track.add(later_ns, None if later is None else Estimate(later))
    assert track.at(asked_ns) is None


def test_poses_that_say_they_are_lost_are_invalid():
    head = messages.header(0, "map")
    assert decode_pose(messages.odometry(head, "head", Estimate(at(1))))
    for camera in (Estimate(at(np.nan)), Estimate(at(), 9999 * np.eye(6)), Estimate(at(), -np.eye(6))):
        assert decode_pose(messages.odometry(head, "head", camera)) is None
    assert decode_pose(messages.make("geometry_msgs/PoseStamped")) is None


def test_an_external_pose_places_the_palms_and_its_doubt_widens_the_regions(rendered):
    sure, unsure = Forecaster("cpu", odometry="external"), Forecaster("cpu", odometry="external")
    for frame, truth in rendered[:5]:
        result = sure.track(replace(frame, head=Estimate(truth.world_T_camera)))
        wider = unsure.track(replace(frame, head=Estimate(truth.world_T_camera, np.diag([1e-4] * 3 + [0] * 3))))
    assert np.linalg.norm(result.palms_m - truth.palms_m, axis=1).max() < 0.02
    assert_allclose(
        wider.trajectories.covariances_m2[0, 9] - result.trajectories.covariances_m2[0, 9], 1e-4 * np.eye(3), atol=1e-9
    )
    assert sure.track(rendered[5][0]).trajectories.states == (TrackState.ODOMETRY_LOST,) * 2


def test_a_marker_anchors_the_forecasts_and_corrections_are_not_motion():
    """The sheet is absent, present, absent, and then present a centimetre from where it should be."""
    shifted = replace(trials.MARKER, robot_T_marker=at(0.01) @ trials.MARKER.robot_T_marker)
    bare, marked, moved = Scene(4), trials.with_marker(Scene(4), trials.MARKER), trials.with_marker(Scene(4), shifted)
    anchored, plain, rows = Forecaster("cpu", marker=trials.MARKER), Forecaster("cpu"), []
    for index, scene in enumerate([bare] * 4 + [marked] * 8 + [bare] * 24 + [moved] * 4):
        frame, truth = scene.render(index, trials.travelling(index / 120))
        rows.append((anchored.track(frame), plain.track(frame), truth))
    for result, _, _ in rows[:4]:
        assert result.trajectories.states == (TrackState.NOT_ANCHORED,) * 2
        assert result.world_T_camera is None
        assert np.isnan(result.palms_m).all()
    for result, unanchored, truth in rows[7:]:
        assert np.linalg.norm(result.palms_m - truth.palms_m, axis=1).max() < 0.025
        robot_T_odom = result.world_T_camera @ np.linalg.inv(unanchored.world_T_camera)
        assert_allclose(
            result.trajectories.positions_m, transform(robot_T_odom, unanchored.trajectories.positions_m), atol=1e-6
        )
    added_m2 = [(a.trajectories.covariances_m2 - b.trajectories.covariances_m2)[0, 0].trace() for a, b, _ in rows[7:]]
    assert 0 < added_m2[4] < added_m2[28]
    assert rows[-1][0].pose_covariance[3:, 3:].trace() < rows[35][0].pose_covariance[3:, 3:].trace()
    dark = replace(frame, stamp_ns=stamp(40), rgb=0 * frame.rgb)
    later = [anchored.track(f) for f in (dark, *(bare.render(n, trials.travelling(0.33))[0] for n in (41, 42)))]
    assert later[-1].trajectories.states == (TrackState.NOT_ANCHORED,) * 2


def test_a_marker_of_the_wrong_size_is_not_trusted():
    finder = MarkerFinder(replace(trials.MARKER, size_m=0.15))
    assert finder.find(trials.with_marker(Scene(4), trials.MARKER).render(0, trials.travelling(0))[0]) is None
    assert "but size_m is 0.15" in finder.problem


@pytest.mark.parametrize(("dictionary", "size_m"), [("DICT_APRILTAG_36h11", 0.15), ("DICT_4X4_50", 0.3)])
def test_the_sheet_prints_at_true_size(tmp_path, dictionary, size_m):
    if not shutil.which("pdftoppm"):
        unavailable("pdftoppm is not installed")
    command = ["marker", f"--out={tmp_path / 'a.pdf'}", f"--dictionary={dictionary}", "--id=7", f"--size-m={size_m}"]
    assert [main(command), main(command)] == [0, 1]
    assert not call("pdftoppm", "-r", 50.8, "-png", "-singlefile", tmp_path / "a.pdf", tmp_path / "a")  # 2 px a mm
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, dictionary)))
    (corners,), ids, _ = detector.detectMarkers(cv2.imread(str(tmp_path / "a.png")))
    assert ids.item() == 7
    assert_allclose(corners.reshape(4, 2)[2] - corners.reshape(4, 2)[0], 2000 * size_m, atol=2)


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


def client_with(palms_m, ahead):
    client = ForecastClient()
    client.update(messages.cloud(messages.header(10**9, "robot"), pack_points(ahead, palms_m, np.zeros((2, 31, 2)))))
    return client


@given(st.integers(0, 10**9))
def test_the_client_gives_the_state_at_any_time(offset_ns):
    state = client_with(*straight([1, 2, 3], [0.5, 0, -0.2])).at("right", 10**9 + offset_ns)
    assert_allclose(state.position_m, np.array([1, 2, 3]) + np.array([0.5, 0, -0.2]) * offset_ns / 1e9, atol=1e-5)
    assert_allclose(state.velocity_m_s, [0.5, 0, -0.2], atol=1e-4)
    assert_allclose(state.covariance_m2, 1e-4 * np.eye(3), atol=1e-9)
    assert state.frame == "robot"


def test_the_client_refuses_what_it_does_not_know():
    fresh = client_with(*straight([1, 2, 3], [0, 0, 0]))
    for client, times_ns, message in [
        (ForecastClient(), [0], "no forecast has arrived"),
        (fresh, [2 * 10**9 + 10**6], "expired"),
        (fresh, [16 * 10**8] * 2, "expired"),
        (fresh, [0], "clocks"),
        (client_with(NOWHERE, Trajectories((TrackState.STALE,) * 2)), [10**9], "stale"),
    ]:
        with pytest.raises(NoForecastError, match=message):
            client.at("right", *times_ns)
