"""Our stages beside their peers, in one run on the same 640x480 frames of the rendered scene.

peers.py MEDIAPIPE_PYTHON    that interpreter has mediapipe==0.10.21; this one needs the `train` and `open3d` extras

The `paper` networks have random weights here, which does not change their speed.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import open3d

from ego_forecast_ros import Forecaster, TrajectoryForecaster
from ego_forecast_ros.head.odometry import Odometry
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import STEP_NS

from paper_models import eager_ms, median_ms, write_paper_models

MEDIAPIPE = """
import sys, time, mediapipe, numpy
hands, times = mediapipe.solutions.hands.Hands(max_num_hands=2), []
for rgb in numpy.load(sys.argv[1]):
    began = time.perf_counter()
    found = len(hands.process(rgb).multi_hand_landmarks or [])
    times.append((1000 * (time.perf_counter() - began), found))
print(*numpy.median(times[10:], 0))
"""


def open3d_ms(frames):
    """Legacy and tensor hybrid odometry, from each frame to the one before."""
    matrix, legacy, tensor = frames[0].intrinsics.matrix, open3d.pipelines.odometry, open3d.t.pipelines.odometry
    camera, make = (
        open3d.camera.PinholeCameraIntrinsic(640, 480, matrix),
        open3d.geometry.RGBDImage.create_from_color_and_depth,
    )
    old = [make(*map(open3d.geometry.Image, (f.rgb, f.depth_m)), 1.0) for f in frames]
    new = [
        open3d.t.geometry.RGBDImage(*(open3d.t.geometry.Image(open3d.core.Tensor(a)) for a in (f.rgb, f.depth_m)))
        for f in frames
    ]
    term = legacy.RGBDOdometryJacobianFromHybridTerm()
    return (
        median_ms(lambda n: legacy.compute_rgbd_odometry(old[n + 1], old[n], camera, np.eye(4), term), 3),
        median_ms(
            lambda n: tensor.rgbd_odometry_multi_scale(new[n + 1], new[n], open3d.core.Tensor(matrix), depth_scale=1.0),
            10,
        ),
    )


def main():
    rendered = list(Scene(duration_s=3))
    frames, forecaster, odometry = [frame for frame, _ in rendered], Forecaster("cpu"), Odometry()
    ours = median_ms(lambda n: forecaster.step(frames[n]), 80, 10)
    hands = [truth.hand_mask[5::10, 5::10] > 0 for _, truth in rendered]
    our_odometry = median_ms(
        lambda n: odometry.step(frames[n].rgb, frames[n].depth_m, frames[n].intrinsics, hands[n]), 80
    )
    with TemporaryDirectory() as folder:
        np.save(f"{folder}/rgb.npy", [frame.rgb for frame in frames])
        said = subprocess.run(
            [sys.argv[1], "-c", MEDIAPIPE, f"{folder}/rgb.npy"], capture_output=True, check=True
        ).stdout
        mediapipe, found = map(float, said.split())
        one_hand, masks = eager_ms(write_paper_models(Path(folder)), "cpu", 2)
        whole, paper = 2 * one_hand, Forecaster("cpu", folder)
        tracking = paper.track(frames[0])
        our_masks = median_ms(lambda _: paper.forecast_masks(tracking), 2)
        streamer = TrajectoryForecaster("cpu", folder)
        streaming = median_ms(
            lambda n: streamer.step(n * STEP_NS, np.eye(4), rendered[n][1].palms_m, frames[n].rgb), 20, 24
        )
    legacy, tensor = open3d_ms(frames[:13])
    rows = [
        (f"step, against MediaPipe Hands ({found:.0f} hands found)", ours, mediapipe),
        (
            f"step, against Open3D legacy ({legacy:.0f}), MediaPipe, USST and EgoGAN ({masks:.0f})",
            ours,
            legacy + mediapipe + whole + masks,
        ),
        ("odometry, against Open3D tensor", our_odometry, tensor),
        ("paper USST streaming, two hands, against a whole window for each", streaming, whole),
        ("paper USST streaming, two hands, against one whole window", streaming, one_hand),
        ("paper EgoGAN, against eager", our_masks, masks),
    ]
    cells = [[name, f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}"] for name, a, b in rows]
    print("\n".join(aligned([["", "ours ms", "peer ms", "times faster"], *cells])))


if __name__ == "__main__":
    main()
