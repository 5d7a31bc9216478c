import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.datasets.base import read_names
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.evaluation.datasets.pickles import read_pickle
from ego_forecast_ros.evaluation.datasets.samples import clip_frames, track_samples
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.training.egogan.paper import crop_sample

from helpers import iou
from miniatures import FLOW_BYTES


def test_egopat3d_follows_its_splits_and_chains_its_odometry(datasets, rendered):
    dataset = open_dataset(datasets["egopat3d"])
    records = {split: [t.video.parts[-3:-1] for t in dataset.tracks(split)] for split in dataset.splits}
    assert records == {
        "train": [("1", "desk_1")],
        "val": [("3", "desk_7")],
        "test": [("5", "desk_8")],
        "unseen": [("14", "desk_2")],
    }
    (sample,) = track_samples(dataset, "train", 3)
    assert (len(sample.track.palms_m), len(sample.frames), sample.observed) == (52, 40, 24)
    truth_m = np.array([truth.palms_m[1] for _, truth in rendered[10:50]])
    assert_allclose(sample.points, transform(invert(rendered[10][1].world_T_camera), truth_m), atol=1e-9)


def test_h2o_is_cut_into_strided_windows_and_short_stretches(datasets):
    samples = track_samples(open_dataset(datasets["h2o"]), "test", 2)
    cuts = [(s.hand, s.track.first_frame + s.frames.start, len(s.frames), s.observed) for s in samples]
    assert cuts == [(0, 60, 40, 24), (1, 5, 64, 38), (1, 20, 64, 38)]
    assert_array_equal(samples[1].thumbnails()[55], samples[0].thumbnails()[0])
    assert samples[0].points[:, 0].max() < 0 < samples[1].points[:, 0].min()


@pytest.mark.parametrize(("name", "last_horizon"), [("epic", 30), ("egtea", 15)])
def test_mask_clips_carry_their_masks_and_true_two_component_flow(datasets, rendered, name, last_horizon):
    (clip,) = open_dataset(datasets[name]).mask_clips("train")
    masks, motion = clip.future()
    assert iou(resize_maps(masks[2], (640, 480)) > 0.5, rendered[70 + last_horizon][1].hand_mask > 0) > 0.95
    flow = 2 * np.array(FLOW_BYTES) / 255 - 1
    assert_allclose(motion.mean((2, 3)), np.tile(flow[:, None], 4), atol=0.04)
    mirrored = set()
    for seed in range(6):
        video, cropped, moved = crop_sample(clip, np.random.default_rng(seed))
        assert (video.shape, cropped.shape, moved.shape) == ((3, 8, 224, 224), (3, 224, 224), (2, 4, 7, 7))
        mirrored.add(moved[0].mean() < 0)
        assert 1 <= moved[1].mean() / motion[1].mean() <= 1.26
    assert mirrored == {True, False}


def test_the_sampler_takes_every_ninth_frame_and_repeats_the_end_of_a_short_clip(datasets, frames):
    def source_of(image):
        return np.argmin([abs(resize_maps(f.rgb[..., 0], (456, 256)) - image[..., 0]).mean() for f in frames[:71]])

    dataset = open_dataset(datasets["epic"])
    assert [source_of(image) for image in clip_frames(dataset.mask_clips("train")[0])] == list(range(7, 71, 9))
    assert [source_of(image) for image in clip_frames(dataset.mask_clips("test")[0])] == [0, 9, 18, 27, 35, 35, 35, 35]


@given(arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes()), st.integers(2, 5))
def test_arrays_survive_the_allow_list(tmp_path_factory, array, protocol):
    path = tmp_path_factory.getbasetemp() / "array.pkl"
    path.write_bytes(pickle.dumps({"array": array, "scalar": array.flat[0]}, protocol))
    assert_array_equal(read_pickle(path)["array"], array)


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "clip.pkl").write_bytes(pickle.dumps({"traj3d": np.array([Trap()], object)}))
    with pytest.raises(EgoForecastError, match=r"clip\.pkl: it names \w+\.mkdir"):
        read_pickle(tmp_path / "clip.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_split_files_read_the_same_however_they_were_saved(tmp_path, encoding):
    (tmp_path / "train.csv").write_bytes('é1 0\r\n\r\n"b",3\r\nc\t4'.encode(encoding))
    assert read_names(tmp_path / "train.csv") == ["é1", "b", "c"]


@pytest.mark.parametrize(
    ("name", "pattern", "content", "message"),
    [
        ("egopat3d", "*/odometry/5/*/*.npy", None, "is missing; expected at least 52 4x4 matrices"),
        ("egopat3d", "*/trajectory_repair/5/*/*.pkl", pickle.dumps({"traj2d": []}), "should hold a dict with traj2d"),
        ("h2o", "*/splits/test.txt", None, "is missing; expected one clip name per line"),
        ("h2o", "*/traj/sub3*", b"text", "cannot read"),
        ("epic", "label/P01_35/label.jpg", b"text", "corrupt"),
        ("egtea", "head/P01_35/flow_y_00009.jpg", None, "is missing; expected a flow image"),
    ],
)
def test_a_missing_or_wrong_file_is_named(datasets, tmp_path, capsys, name, pattern, content, message):
    (path,) = shutil.copytree(datasets[name], tmp_path / name).glob(pattern)
    path.unlink() if content is None else path.write_bytes(content)
    assert main(["evaluate", str(tmp_path / name)]) == 1
    said = capsys.readouterr().err
    assert str(path) in said
    assert message in said


def test_an_unknown_layout_lists_the_known_ones(tmp_path):
    with pytest.raises(EgoForecastError, match=r"trajectory_repair \(EgoPAT3D-DT\)"):
        open_dataset(tmp_path)
