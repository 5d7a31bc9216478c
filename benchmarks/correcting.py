"""Run the correction loop on simulated gloves in a real kitchen. Usage: correcting.py DATA OUT [MODELS]

The segmenter's masks of the bare hands say where to paint the gloves, and stand in for a person's corrections.
"""

import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from perception import fraction_found, fraction_with_a_palm, pooled_iou

from ego_forecast_ros import Forecaster, open_recording
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.recordings.results.video import VideoFile
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.training.labelling.stills import read_stills_index, write_image

COOK = "P01"
RECORDINGS = 5  # to label; up to as many more are scored
FRAMES = 120  # of each
SCORED_STRIDE = 5
# A dark work glove with a coarse, pale check.
GLOVE_COLOURS = np.array([(25, 28, 30), (150, 160, 150)])
CHECK_PX = 9


def gloved_frames(path, models):
    """Yield each frame's stamp, its picture with gloves on, and its mask."""
    forecaster = Forecaster(models=models)
    for frame in islice(open_recording(path), FRAMES):
        mask = forecaster.track(frame).hand_mask
        grey = frame.rgb.mean(2, keepdims=True)
        shading = np.sqrt(grey / (cv2.mean(grey, mask)[0] + 1))
        rows, columns = np.indices(mask.shape) // CHECK_PX
        glove = shading * GLOVE_COLOURS[rows % 2 * (columns % 2)]
        opacity = cv2.blur((mask > 0).astype(np.float32), (5, 5))[..., None]
        yield frame.stamp_ns, (frame.rgb + opacity * (glove - frame.rgb)).clip(0, 255).astype(np.uint8), mask


def label_and_correct(paths, out, models):
    masks = {}
    videos = [out.resolve() / path.name for path in paths]
    for path, video_path in zip(paths, videos, strict=True):
        with closing(VideoFile(video_path)) as video:
            for stamp_ns, rgb, mask in gloved_frames(path, models):
                video.add(stamp_ns, rgb)
                masks.setdefault(str(video_path), {})[stamp_ns] = mask
    main(["label", *map(str, videos), "--out", str(out / "set"), *(["--models", models] if models else [])])
    for still in read_stills_index(out / "set"):
        by_stamp = masks[still.recording]
        nearest_ns = min(by_stamp, key=lambda stamp_ns: abs(stamp_ns - still.stamp_ns))
        write_image(out / f"set/corrections/{still.name}.png", by_stamp[nearest_ns])


def bare_stills(data):
    for path in sorted(data.glob("stills/utg/images/*.jpg")):
        mask = cv2.imread(str(path.parent.with_name("masks") / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE)
        yield cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB), mask > 127


def print_scores(paths, data, before, after):
    gloved = [(rgb, mask > 0) for path in paths for _, rgb, mask in list(gloved_frames(path, before))[::SCORED_STRIDE]]
    bare = list(bare_stills(data))
    people = [frame.rgb for path in sorted(data.glob("bystanders/train/*.mkv")) for frame in open_recording(path)][::10]
    rows = [["", "gloves found", "IoU", "with a palm", "bare found", "IoU", "other people taken"]]
    for name, models in (("before", before), ("after", after)):
        forecaster = Forecaster(models=models)
        row = [name, fraction_found(forecaster, gloved), pooled_iou(forecaster, gloved)]
        row.append(fraction_with_a_palm(forecaster, [rgb for rgb, hands in gloved if hands.any()]))
        row += [
            fraction_found(forecaster, bare),
            pooled_iou(forecaster, bare),
            fraction_with_a_palm(forecaster, people),
        ]
        rows.append(row)
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    configure_process()
    data, out = map(Path, sys.argv[1:3])
    models = sys.argv[3] if len(sys.argv) > 3 else None
    out.mkdir(parents=True)
    # A clip is named PERSON-DAY-TIME-PART. One is taken from each of the cook's recordings.
    clips = list({path.stem.rpartition("-")[0]: path for path in sorted(data.glob(f"kitchens/{COOK}/*.mp4"))}.values())
    label_and_correct(clips[:RECORDINGS], out, models)
    started_s = time.process_time()
    main(["train", "segmenter", "--data", str(out / "set"), "--init", models or "shipped", "--out", str(out / "tuned")])
    print(f"training took {time.process_time() - started_s:.0f} s of CPU time")
    print_scores(clips[RECORDINGS : 2 * RECORDINGS], data, models, out / "tuned")
