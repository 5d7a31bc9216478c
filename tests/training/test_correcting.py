"""The loop in which a user corrects the segmenter: `label`, masks back, `train`."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_forecast_ros import EgoForecastError, Forecaster
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.training.labelling.coco import decode_segmentation
from ego_forecast_ros.training.labelling.corrections import UNDECIDED, read_corrections
from ego_forecast_ros.training.labelling.picking import FramePicker
from ego_forecast_ros.training.labelling.recordings import label_recordings
from ego_forecast_ros.training.labelling.splits import held_out
from ego_forecast_ros.training.labelling.stills import CLASS_COLOURS, read_stills_index, write_image
from ego_forecast_ros.training.segmenter.sources import read_examples

from helpers import iou, stamp, train, write_video


def without_hands(frames):
    """The top of the picture, which the hands never reach."""
    return [replace(frame, rgb=cv2.resize(frame.rgb[:60, :80], (160, 120)), depth_m=None) for frame in frames]


@pytest.fixture(scope="module")
def made(frames, tmp_path_factory):
    """Two recordings with hands and one without."""
    folder = tmp_path_factory.mktemp("correcting")
    takes = {"a": frames[:66], "b": frames[50:116], "empty": without_hands(frames[:20])}
    a, b, empty = (str(write_video(folder / f"{name}.mp4", take)) for name, take in takes.items())
    assert main(["label", a, b, "--no-hands", empty, "--review=5", "--out", str(folder / "set")]) == 0
    return folder / "set"


@pytest.fixture
def root(made, tmp_path):
    copy = shutil.copytree(made, tmp_path / "set")
    (copy / "corrections").mkdir()
    return copy


@pytest.fixture
def still(root):
    return read_stills_index(root)[0]


def corrections(root):
    return read_corrections(root, read_stills_index(root))


def test_clips_name_their_recording_and_the_review_covers_each(made):
    clips = json.loads((made / "dataset.json").read_text())["clips"]
    assert [(clip["recording"], clip["split"]) for clip in clips] == [
        (str(made.parent / "a.mp4"), "train"),
        (str(made.parent / "b.mp4"), "val"),
    ]
    assert sorted(path.name[:7] for path in (made / "review/images").iterdir()) == 3 * ["frame_1"] + 2 * ["frame_2"]
    assert cv2.imread(str(made / "review/sheet.jpg")).shape == (262, 1600, 3)


@given(st.lists(st.sampled_from("abcdefg"), min_size=2))
def test_one_of_several_recordings_is_never_in_both_splits(recordings):
    validates = held_out(recordings)
    assert 0 < sum(validates) < len(recordings)
    if len(set(recordings)) > 1:
        assert len(set(zip(recordings, validates, strict=True))) == len(set(recordings))


def test_frames_where_the_hands_are_lost_are_picked(frames, results):
    forecaster = Forecaster("cpu")
    hidden = [replace(frame, rgb=np.roll(frame.rgb, 250, 0) // 8) for frame in frames[40:44]]
    trackings = [*results[:40], *map(forecaster.track, hidden), *results[44:]]
    picker = FramePicker(2, no_hands=False)
    picker.add_clip(frames, trackings)
    assert len(picker.picks()) == 2
    assert any(stamp(40) <= pick.frame.stamp_ns < stamp(44) for pick in picker.picks())


def test_a_recording_whose_hands_are_never_found_can_still_be_corrected(frames, tmp_path):
    label_recordings([without_hands(frames[:66:2])], tmp_path, lambda: Forecaster("cpu"), review_frames=3)
    shutil.copytree(tmp_path / "review/masks", tmp_path / "corrections")
    examples = read_examples(open_dataset(tmp_path))
    assert (len(examples.training[0]), len(examples.validation)) == (2, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_review_comes_back_as_coco_under_a_tools_own_names_and_numbers(root, encoding):
    coco = json.loads((root / "review/annotations.json").read_text())
    for image in coco["images"]:
        image["file_name"] = "images\\cb0618f6-" + image["file_name"]
    for category in coco["categories"]:
        category.update(id=9 - category["id"], name=category["name"].replace("_", " ").title())
    for annotation in coco["annotations"]:
        annotation["category_id"] = 9 - annotation["category_id"]
    (root / "corrections/result.json").write_text(json.dumps(coco), encoding)
    masks = corrections(root)
    assert len(masks) == 5
    for still in read_stills_index(root)[:5]:
        assert min(iou(masks[still.name] == side, still.predicted_mask(root) == side) for side in (1, 2)) > 0.93


@pytest.mark.parametrize("counts", [[41, 2, 38, 1, 38], "Y12V1O0"])
def test_run_lengths_go_down_the_columns(counts):
    """The text is what pycocotools makes of the list."""
    mask = decode_segmentation({"size": [40, 3], "counts": counts}, (40, 3))
    assert np.argwhere(mask).tolist() == [[1, 1], [1, 2], [2, 1]]


SAVED_AS = {
    "colours": lambda mask: CLASS_COLOURS[mask][..., ::-1],
    "indices": lambda mask: mask,
    "16-bit indices": lambda mask: mask.astype(np.uint16),
    "16-bit colours": lambda mask: CLASS_COLOURS[mask][..., ::-1] * np.uint16(257),
    "a transparent layer": lambda mask: np.uint8([(9, 99, 255, 0), (0, 0, 255, 255), (0, 255, 0, 255)])[mask],
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_png_mask_reads_the_same_however_it_was_saved(root, still, form):
    cv2.imwrite(str(root / f"corrections/{still.name}.PNG"), SAVED_AS[form](still.predicted_mask(root)))
    (root / f"corrections/._{still.name}.PNG").write_text("macOS")
    assert np.array_equal(corrections(root)[still.name], still.predicted_mask(root))


def test_a_soft_edge_is_undecided(root, still):
    mask = still.predicted_mask(root)
    write_image(root / f"corrections/{still.name}.png", cv2.blur(CLASS_COLOURS[mask], (3, 3)))
    read = corrections(root)[still.name]
    assert 0 < (read == UNDECIDED).mean() < 0.02
    assert np.array_equal(read[read != UNDECIDED], mask[read != UNDECIDED])


def test_cvats_mask_export_is_read_by_its_label_map(root, still):
    mask = still.predicted_mask(root)
    lines = ["# label:color_rgb:parts:actions", "background:0,0,0::", "cup:1,2,200::", "right_hand:250,50,83::"]
    (root / "corrections/labelmap.txt").write_text("\r\n".join([*lines, "left_hand:61,245,61::"]), "utf-8-sig")
    colours = np.uint8([(0, 0, 0), (61, 245, 61), (250, 50, 83)])
    write_image(root / f"corrections/SegmentationClass/{still.name}.png", colours[mask])
    write_image(root / f"corrections/SegmentationObject/{still.name}.png", 128 * mask)
    assert np.array_equal(corrections(root)[still.name], mask)


def coco_with(name, label="left_hand", segmentation=([0, 0, 9, 0, 9, 9],), image_id=1):
    return {
        "images": [{"id": 1, "file_name": f"{name}.jpg"}],
        "categories": [{"id": 1, "name": label}],
        "annotations": [{"image_id": image_id, "category_id": 1, "segmentation": segmentation}],
    }


MISTAKES = {
    "is not named after a picture": lambda name, mask: {"frame_1_00000000.png": mask},
    "and its picture": lambda name, mask: {f"{name}.png": mask[::2]},
    "the colour": lambda name, mask: {f"{name}.png": np.uint8(255) * (mask > 0)},
    "the value 14": lambda name, mask: {f"{name}.png": 7 * mask},
    "not a PNG": lambda name, mask: {f"{name}.png": "text"},
    "corrected twice": lambda name, mask: {f"{name}.png": mask, "a.json": coco_with(name)},
    "'hand' is none of": lambda name, mask: {"a.json": coco_with(name, label="hand")},
    "not boxes": lambda name, mask: {"a.json": coco_with(name, segmentation=[])},
    "does not list it": lambda name, mask: {"a.json": coco_with(name, image_id=2)},
    "do not fit": lambda name, mask: {"a.json": coco_with(name, segmentation={"size": mask.shape, "counts": [10**12]})},
    "should hold COCO": lambda name, mask: {"a.json": [{"annotations": []}]},
    "unpack it": lambda name, mask: {"export.zip": "PK"},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistaken_correction_is_refused_by_name(root, still, message):
    for name, content in MISTAKES[message](still.name, still.predicted_mask(root)).items():
        if isinstance(content, np.ndarray):
            write_image(root / "corrections" / name, content)
        else:
            (root / "corrections" / name).write_text(json.dumps(content))
    with pytest.raises(EgoForecastError, match=message) as refusal:
        corrections(root)
    assert str(root / "corrections") in str(refusal.value)


def test_fine_tuning_uses_the_corrections_and_reports_before_and_after_on_another_recording(root, tmp_path, caplog):
    for still in read_stills_index(root)[:5]:  # the user says that the right hand is someone else's
        write_image(root / f"corrections/{still.name}.png", np.uint8([0, 1, 3])[still.predicted_mask(root)])
    examples = read_examples(open_dataset(root))
    corrected, empty = examples.training
    assert (len(corrected), len(examples.validation)) == (3, 2)
    assert not any(example.labels.any() for example in empty)

    assert train("segmenter", root, tmp_path / "out", "--init=shipped", "--steps=2", "--batch-size=4") == 0
    scores = json.loads((tmp_path / "out/segmenter.json").read_text())["validation"]
    assert (scores["hands found before"], scores["false hands before"]) == (1, 1)
    assert scores["rendered bare IoU"] > 0.8
    assert "2 from " + str(read_stills_index(root)[4].recording) in caplog.text
    assert "before  after" in caplog.text
