import sys
import time

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from ego_forecast_ros import TrackState, trajectories_from_cloud
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.settings import SCENE_DURATION_S
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

from helpers import call, write_video
from ros_support import TRAJECTORIES

BASELINE_M = 0.05
DEPTH_UNIT_M = 0.0001
WALL_M = 2.0
BOX_M = 0.5


def test_player_and_forecaster_talk_across_processes(graph, bag, frames):
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    forecaster = graph.start("forecaster")
    graph.until(lambda: graph.node.count_publishers(TRAJECTORIES))
    player = graph.start("player", recording=bag, rate=0.5)
    graph.until(lambda: player.poll() is not None and frames[44].stamp_ns in map(stamp_of, clouds))
    assert player.returncode == 0
    made = [stamp_of(cloud) for cloud in clouds if trajectories_from_cloud(cloud).states == (TrackState.FORECAST,) * 2]
    assert made
    assert set(made) <= {frame.stamp_ns for frame in frames}
    forecaster.interrupt()


def test_a_looped_video_keeps_its_pace_and_its_stamps_advance(graph, frames, tmp_path):
    images = graph.listen(COLOR_TOPIC, Image)
    player = graph.start("player", recording=write_video(tmp_path / "clip.mp4", frames[:4]), loop="true")
    graph.until(lambda: images)
    started_s = time.monotonic()
    graph.until(lambda: len(images) >= 12)
    assert time.monotonic() - started_s > 0.5  # never faster than the recording; it may be slower
    assert (np.diff([stamp_of(image) for image in images]) > 0).all()
    assert not graph.node.count_publishers(DEPTH_TOPIC)
    player.interrupt()


def record_with_the_sdk(rs, path, rgb, count):
    """A software camera whose depth sensor, in 0.1 mm units, sits to one side of its colour sensor."""
    device = rs.software_device()
    lens = rs.intrinsics()
    lens.width = 640
    lens.height = 480
    lens.fx = 500
    lens.fy = 500
    lens.ppx = 320
    lens.ppy = 240
    depth = np.full((480, 640), round(WALL_M / DEPTH_UNIT_M), np.uint16)
    depth[200:280, 280:360] = round(BOX_M / DEPTH_UNIT_M)
    streams = []
    for uid, (kind, layout, pixels) in enumerate(
        [(rs.stream.depth, rs.format.z16, depth), (rs.stream.color, rs.format.rgb8, rgb)]
    ):
        sensor = device.add_sensor(kind.name)
        stream = rs.video_stream()
        stream.type = kind
        stream.fmt = layout
        stream.uid = uid
        stream.fps = 30
        stream.intrinsics = lens
        stream.width = 640
        stream.height = 480
        stream.bpp = pixels[0, 0].nbytes
        streams.append((sensor, sensor.add_video_stream(stream, True), pixels))
    streams[0][0].add_read_only_option(rs.option.depth_units, DEPTH_UNIT_M)
    offset = rs.extrinsics()
    offset.rotation = np.eye(3).ravel().tolist()
    offset.translation = [BASELINE_M, 0, 0]
    streams[0][1].register_extrinsics_to(streams[1][1], offset)
    recorder = rs.recorder(str(path), device)
    for sensor, profile, _ in streams:
        sensor.open(profile)
        sensor.start(lambda _: None)
    for number in range(count):
        for sensor, profile, pixels in streams:
            frame = rs.software_video_frame()
            frame.pixels = pixels
            frame.bpp = pixels[0, 0].nbytes
            frame.stride = pixels[0].nbytes
            frame.depth_units = DEPTH_UNIT_M
            frame.timestamp = 1000 + 40 * number
            frame.domain = rs.timestamp_domain.system_time
            frame.frame_number = number
            frame.profile = profile.as_video_stream_profile()
            sensor.on_video_frame(frame)
        time.sleep(0.04)
    for sensor, _, _ in streams:
        sensor.stop()
        sensor.close()
    del recorder


def test_the_camera_node_aligns_an_sdk_playback(graph, realsense, frames, tmp_path):
    record_with_the_sdk(realsense, tmp_path / "take.db3", frames[0].rgb, count=25)
    heard = [
        graph.listen(*pair) for pair in ((COLOR_TOPIC, Image), (DEPTH_TOPIC, Image), (CAMERA_INFO_TOPIC, CameraInfo))
    ]
    camera = graph.start("camera", playback=tmp_path / "take.db3")
    graph.until(lambda: camera.poll() is not None and all(len(messages) > 16 for messages in heard))  # the SDK pools 16
    assert camera.returncode == 0, camera.output
    assert len({stamp_of(messages[16]) for messages in heard}) == 1
    frame = decode_frame(*(messages[16] for messages in heard))
    assert_array_equal(frame.rgb, frames[0].rgb)
    assert (frame.intrinsics.fx, frame.intrinsics.cx) == (500, 320)
    assert frame.depth_m[100, 320] == pytest.approx(WALL_M)
    box = np.flatnonzero(abs(frame.depth_m[240] - BOX_M) < 1e-3)
    assert_allclose(box[[0, -1]], np.array([280, 359]) + 500 * BASELINE_M / BOX_M, atol=1.5)


def test_the_camera_node_waits_for_an_absent_camera(graph, realsense):
    camera = graph.start("camera", serial="none-such")
    graph.until(lambda: "retrying" in camera.output)
    assert not graph.node.count_publishers(DEPTH_TOPIC)
    camera.interrupt()


def test_the_demo_leaves_an_overlay_video(tmp_path):
    assert "out/demo-1/overlay.mp4" in call(sys.executable, "-m", "ego_forecast_ros.nodes.demo", cwd=tmp_path)
    # A busy machine draws fewer pictures, so it is the span of the video that shows a whole run.
    with av.open(tmp_path / "out/demo-1/overlay.mp4") as video:
        times_s = [picture.time for picture in video.decode(video=0)]
    assert times_s[-1] - times_s[0] > SCENE_DURATION_S / 2
    assert len(times_s) > SCENE_DURATION_S
