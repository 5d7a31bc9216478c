from ego_forecast_ros.head.marker import read_marker


def test_a_marker_file_needs_only_a_frame_and_a_position(tmp_path):
    path = tmp_path / "marker.yaml"
    path.write_text("frame: base_link\nposition_m: [1, 2, 3]\n")
    marker = read_marker(path)
    assert (marker.dictionary, marker.id, marker.size_m) == ("DICT_APRILTAG_36h11", 0, 0.15)
