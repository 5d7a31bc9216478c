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
from ego_forecast_ros.support.timing import STEP_NS

from paper_models import USST_OBSERVED, eager_ms, median_ms, print_comparison, write_paper_models

TIMED_FRAMES = 80
WARM_UP_FRAMES = 10
# The slower parts are timed on fewer frames.
LEGACY_FRAMES = 3
TENSOR_FRAMES = 10
USST_FRAMES = 20
EAGER_CALLS = 2

# Prints the median time in milliseconds, and the median number of hands found.
MEDIAPIPE = f"""
import sys, time, mediapipe, numpy
detector = mediapipe.solutions.hands.Hands(max_num_hands=2)
rows = []
for rgb in numpy.load(sys.argv[1]):
    started_s = time.perf_counter()
    hands = detector.process(rgb).multi_hand_landmarks or []
    rows.append((1000 * (time.perf_counter() - started_s), len(hands)))
print(*numpy.median(rows[{WARM_UP_FRAMES}:], 0))
"""


def open3d_legacy_ms(frames):
    """Hybrid odometry, from each frame to the one before."""
    odometry = open3d.pipelines.odometry
    camera = open3d.camera.PinholeCameraIntrinsic(*frames[0].size, frames[0].intrinsics.matrix)
    term = odometry.RGBDOdometryJacobianFromHybridTerm()
    images = []
    for frame in frames[: LEGACY_FRAMES + 2]:
        colour = open3d.geometry.Image(frame.rgb)
        depth = open3d.geometry.Image(frame.depth_m)
        images.append(open3d.geometry.RGBDImage.create_from_color_and_depth(colour, depth, depth_scale=1.0))

    def step(index):
        odometry.compute_rgbd_odometry(images[index + 1], images[index], camera, np.eye(4), term)

    return median_ms(step, LEGACY_FRAMES)


def open3d_tensor_ms(frames):
    """The same, with Open3D's tensor API."""
    odometry = open3d.t.pipelines.odometry
    camera = open3d.core.Tensor(frames[0].intrinsics.matrix)
    images = []
    for frame in frames[: TENSOR_FRAMES + 2]:
        colour = open3d.t.geometry.Image(open3d.core.Tensor(frame.rgb))
        depth = open3d.t.geometry.Image(open3d.core.Tensor(frame.depth_m))
        images.append(open3d.t.geometry.RGBDImage(colour, depth))

    def step(index):
        odometry.rgbd_odometry_multi_scale(images[index + 1], images[index], camera, depth_scale=1.0)

    return median_ms(step, TENSOR_FRAMES)


def mediapipe_ms_and_hands(frames, python):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "rgb.npy"
        np.save(path, [frame.rgb for frame in frames])
        output = subprocess.run([python, "-c", MEDIAPIPE, path], capture_output=True, check=True).stdout
    return map(float, output.split())


def our_odometry_ms(frames, truths):
    odometry = Odometry()
    on_hands = [truth.hand_mask[5::10, 5::10] > 0 for truth in truths]  # on the segmenter's grid

    def step(index):
        frame = frames[index]
        odometry.step(frame.rgb, frame.depth_m, frame.intrinsics, on_hands[index])

    return median_ms(step, TIMED_FRAMES)


def our_paper_usst_ms(folder, frames, truths):
    forecaster = TrajectoryForecaster("cpu", folder)

    def step(index):
        forecaster.step(index * STEP_NS, np.eye(4), truths[index].palms_m, frames[index].rgb)

    return median_ms(step, USST_FRAMES, warm_up=USST_OBSERVED)


def our_paper_egogan_ms(folder, frame):
    forecaster = Forecaster("cpu", folder)
    tracking = forecaster.track(frame)
    return median_ms(lambda _: forecaster.forecast_masks(tracking), EAGER_CALLS)


def main():
    frames, truths = zip(*Scene(duration_s=3), strict=True)
    forecaster = Forecaster("cpu")
    step_ms = median_ms(lambda index: forecaster.step(frames[index]), TIMED_FRAMES, WARM_UP_FRAMES)
    odometry_ms = our_odometry_ms(frames, truths)
    mediapipe_ms, hands_found = mediapipe_ms_and_hands(frames, sys.argv[1])
    with TemporaryDirectory() as temporary:
        folder = write_paper_models(Path(temporary))
        eager_one_hand_ms, eager_egogan_ms = eager_ms(folder, "cpu", EAGER_CALLS)
        egogan_ms = our_paper_egogan_ms(folder, frames[0])
        usst_ms = our_paper_usst_ms(folder, frames, truths)
    legacy_ms = open3d_legacy_ms(frames)
    eager_two_hands_ms = 2 * eager_one_hand_ms
    all_peers = f"Open3D legacy ({legacy_ms:.0f}), MediaPipe, USST and EgoGAN ({eager_egogan_ms:.0f})"
    rows = [
        (f"step, against MediaPipe Hands ({hands_found:.0f} hands found)", step_ms, mediapipe_ms),
        (f"step, against {all_peers}", step_ms, legacy_ms + mediapipe_ms + eager_two_hands_ms + eager_egogan_ms),
        ("odometry, against Open3D tensor", odometry_ms, open3d_tensor_ms(frames)),
        ("paper USST streaming, two hands, against a whole window for each", usst_ms, eager_two_hands_ms),
        ("paper USST streaming, two hands, against one whole window", usst_ms, eager_one_hand_ms),
        ("paper EgoGAN, against eager", egogan_ms, eager_egogan_ms),
    ]
    print_comparison(rows, decimals=1)


if __name__ == "__main__":
    main()
