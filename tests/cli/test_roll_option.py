import numpy as np

from ego_forecast_ros import Roll
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.masks.head_motion import resize_maps

from helpers import iou, write_folder


def test_a_rolled_cameras_files_are_in_its_real_pixels(rendered, results, tmp_path):
    frame, truth = rendered[0]
    folder = write_folder(tmp_path / "take", [frame.turned(Roll.LEFT_SIDE.inverse)])
    assert main(["run", str(folder), "--roll=left_side", "--out", str(tmp_path / "out")]) == 0
    with np.load(tmp_path / "out/forecasts.npz") as saved:
        x, y = results[0].palms_px.T
        np.testing.assert_allclose(saved["palms_px"][0], np.column_stack([479 - y, x]), atol=1)
        masks = resize_maps(saved["current_masks"][0].astype(np.float32), (480, 640)) > 127
    for hand in (0, 1):
        assert iou(masks[hand], np.rot90(truth.hand_mask, -1) == hand + 1) > 0.7
