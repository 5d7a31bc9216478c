import shutil

import cv2
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros.cli.main import main

from helpers import call, unavailable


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
