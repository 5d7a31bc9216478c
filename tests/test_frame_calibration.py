import numpy as np
import pytest

from ego_forecast_ros import EgoForecastError, Frame, Intrinsics

IMAGES = np.zeros((480, 640, 3), np.uint8), np.ones((480, 640))


@pytest.mark.parametrize("values", [(1, 1, 0, 0), (2940, 2940, 1917, 1437), (245, 245, 160, 120), (0.7, 1, 320, 240)])
def test_a_frame_built_in_python_refuses_an_impossible_calibration_unless_it_is_cropped(values):
    with pytest.raises(EgoForecastError, match="impossible calibration for 640x480"):
        Frame(0, *IMAGES, Intrinsics(*values))
    assert Frame(0, *IMAGES, Intrinsics(*values, cropped=True)).size == (640, 480)
