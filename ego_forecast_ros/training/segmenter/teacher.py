"""Model-label more of the corpus: the segmenter points at each hand, and SAM 2.1 outlines it."""

import logging
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import denormalise_px, rescale_px
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.training.segmenter.data import TAUGHT_FOLDER, UNSURE, find_clips, redness, source_of

TEACHER, TEACHER_SIDE_PX = "facebook/sam2.1-hiera-tiny", 448
FRAMES_PER_SOURCE, UNLABELLED_WEIGHT, MIN_STRIDE = 400, 3, 3
MIN_AGREEMENT_IOU = 0.6
MAX_REDNESS_GAP = 0.07  # between one person's two hands; with more, one of them is a sleeve or a shirt
THICK = np.ones((7, 7), np.uint8)  # thinner disagreements are about the outline, where the teacher is right
log = logging.getLogger(__name__)


def teach(data: Path) -> None:
    """Write a labels file for each training clip. Files already there are kept, so a stopped run resumes."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise EgoForecastError('the teacher needs torch and transformers; run `pip install ".[train]"` in the checkout')
    clips = find_clips(open_dataset(data), "*.mp4")[0]
    per_source = Counter(map(source_of, clips))
    (segmenter,), _ = load_networks(["segmenter"])
    teacher, out = Teacher(), data / TAUGHT_FOLDER
    for clip in progress(clips, "labelling clips"):
        path = out / f"{clip.stem}.npz"
        if path.exists():
            continue
        frames = list(read_video(clip))
        wanted = FRAMES_PER_SOURCE / per_source[source_of(clip)]
        wanted *= 1 if clip.with_suffix(".npz").exists() else UNLABELLED_WEIGHT
        stride = max(round(len(frames) / wanted), MIN_STRIDE)
        masks = {}
        for index in range(stride // 2, len(frames), stride):
            hands = HandFinder(segmenter).step(frames[index])
            size = frames[index].size
            # With both hands found, nothing else in the picture can be a missed one.
            if np.isfinite(hands.palms).all():
                masks[index] = teacher.outline(frames[index], hands.mask(size), denormalise_px(hands.palms, size))
        kept = {index: mask for index, mask in masks.items() if mask is not None}
        with replacing(path) as file:
            np.savez_compressed(file, frame=list(kept), mask=list(kept.values()))
    log.info("wrote model-labelled masks of %d clips to %s", len(clips), out)


class Teacher:
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model

        try:
            config: Any = Sam2Config.from_pretrained(TEACHER)
            config.prompt_encoder_config.image_size = TEACHER_SIDE_PX
            config.vision_config.backbone_feature_sizes = [[TEACHER_SIDE_PX // n] * 2 for n in (4, 8, 16)]
            self._model = Sam2Model.from_pretrained(TEACHER, config=config).eval()
        except OSError as error:
            raise EgoForecastError(f"cannot fetch {TEACHER} from huggingface.co: {error}") from error

    def outline(self, frame: Frame, rough: np.ndarray, palms_px: np.ndarray) -> np.ndarray | None:
        """Redraw a rough left and right mask. None if the teacher sees something else there."""
        import torch

        from ego_forecast_ros.networks.segmenter import IMAGENET_MEAN, IMAGENET_STD

        size = (TEACHER_SIDE_PX, TEACHER_SIDE_PX)
        image = (cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA) - IMAGENET_MEAN) / IMAGENET_STD
        points_px = [rescale_px(_prompts(rough == hand + 1, palms_px[hand]), frame.size, size) for hand in (0, 1)]
        with torch.inference_mode():
            candidates = self._model(
                torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None],
                input_points=torch.tensor(np.array([points_px]), dtype=torch.float32),
                multimask_output=True,
            ).pred_masks[0]
        labels = np.zeros_like(rough)
        for label, logits in enumerate(candidates.numpy(), start=1):
            masks, ours = np.array([cv2.resize(each, frame.size) > 0 for each in logits]), rough == label
            ious = (masks & ours).sum((1, 2)) / np.maximum((masks | ours).sum((1, 2)), 1)
            if ious.max() < MIN_AGREEMENT_IOU:
                return None
            labels[masks[ious.argmax()]] = label
        labels[cv2.morphologyEx((labels != rough).view(np.uint8), cv2.MORPH_OPEN, THICK) > 0] = UNSURE
        return labels if _one_skin(frame.rgb, labels) else None


def _one_skin(rgb: np.ndarray, labels: np.ndarray) -> bool:
    hands = [redness(rgb[labels == label].astype(float)) for label in (1, 2)]
    return all(map(len, hands)) and abs(np.median(hands[0]) - np.median(hands[1])) < MAX_REDNESS_GAP


def _prompts(hand: np.ndarray, palm_px: np.ndarray) -> np.ndarray:
    """Three points (3, 2) deep inside a hand: nearest its palm, farthest from it, and in between."""
    inwards_px = cv2.distanceTransform(hand.view(np.uint8), cv2.DIST_L2, 3)
    deep_px = np.argwhere(inwards_px >= 0.6 * inwards_px.max())[:, ::-1]
    return deep_px[np.linalg.norm(deep_px - palm_px, axis=1).argsort()[[0, len(deep_px) // 2, -1]]]
