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
from ego_forecast_ros.networks.weights import HAND_MODELS
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, TAUGHT_FOLDER, UNSURE, find_clips, redness, source_of
from ego_forecast_ros.training.segmenter.painting import remove_thin_parts

TEACHER = "facebook/sam2.1-hiera-tiny"
TEACHER_SIDE_PX = 448
TEACHER_STRIDES = (4, 8, 16)  # of its backbone's features

# These settings are empirical.
FRAMES_PER_SOURCE = 400
UNLABELLED_WEIGHT = 3  # a clip that has no labels gets this many times more frames
MIN_STRIDE = 3
MIN_PROMPT_INSET = 0.6  # a prompt's distance from the hand's outline, as a fraction of the largest
MIN_AGREEMENT_IOU = 0.6
MAX_REDNESS_GAP = 0.07  # between one person's two hands; with more, one of them is a sleeve or a shirt
MIN_DISPUTED_WIDTH_PX = 7  # thinner disagreements are about the outline, where the teacher is right

log = logging.getLogger(__name__)


def teach(data: Path) -> None:
    """Write a labels file for each training clip. Files already there are kept, so a stopped run resumes."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise EgoForecastError('the teacher needs torch and transformers; run `pip install ".[train]"` in the checkout')
    clips, _ = find_clips(open_dataset(data), "*.mp4")
    clips_per_source = Counter(map(source_of, clips))
    networks, _ = load_networks(HAND_MODELS)
    teacher = Teacher()
    out = data / TAUGHT_FOLDER
    for clip in progress(clips, "labelling clips"):
        path = out / f"{clip.stem}.npz"
        if path.exists():
            continue
        frame_count = FRAMES_PER_SOURCE / clips_per_source[source_of(clip)]
        if not clip.with_suffix(".npz").exists():
            frame_count *= UNLABELLED_WEIGHT
        masks = _label_frames(list(read_video(clip)), frame_count, networks, teacher)
        with replacing(path) as file:
            np.savez_compressed(file, frame=list(masks), mask=list(masks.values()))
    log.info("wrote model-labelled masks of %d clips to %s", len(clips), out)


def _label_frames(
    frames: list[Frame], count: float, networks: list[Network], teacher: "Teacher"
) -> dict[int, np.ndarray]:
    """Try about `count` evenly spaced frames, and return the masks of those that could be labelled, by index."""
    stride = max(round(len(frames) / count), MIN_STRIDE)
    masks = {}
    for index in range(stride // 2, len(frames), stride):
        frame = frames[index]
        hands = HandFinder(*networks).step(frame)
        # Only with both hands found is it certain that the background hides no missed one.
        if not np.isfinite(hands.palms).all():
            continue
        mask = teacher.outline(frame, hands.mask(frame.size), denormalise_px(hands.palms, frame.size))
        if mask is not None:
            masks[index] = mask
    return masks


class Teacher:
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model

        try:
            config: Any = Sam2Config.from_pretrained(TEACHER)
            config.prompt_encoder_config.image_size = TEACHER_SIDE_PX
            config.vision_config.backbone_feature_sizes = [
                [TEACHER_SIDE_PX // stride] * 2 for stride in TEACHER_STRIDES
            ]
            self._model = Sam2Model.from_pretrained(TEACHER, config=config).eval()
        except OSError as error:
            raise EgoForecastError(f"cannot fetch {TEACHER} from huggingface.co: {error}") from error

    def outline(self, frame: Frame, rough: np.ndarray, palms_px: np.ndarray) -> np.ndarray | None:
        """Refine a rough left and right mask. Return None if the teacher sees something else there."""
        labels = np.zeros_like(rough)
        for label, candidates in zip((LEFT, RIGHT), self._candidate_logits(frame, rough, palms_px), strict=True):
            masks = np.array([cv2.resize(logits, frame.size) > 0 for logits in candidates])
            rough_hand = rough == label
            ious = (masks & rough_hand).sum((1, 2)) / np.maximum((masks | rough_hand).sum((1, 2)), 1)
            if ious.max() < MIN_AGREEMENT_IOU:
                return None
            labels[masks[ious.argmax()]] = label
        labels[remove_thin_parts(labels != rough, MIN_DISPUTED_WIDTH_PX)] = UNSURE
        return labels if _same_skin(frame.rgb, labels) else None

    def _candidate_logits(self, frame: Frame, rough: np.ndarray, palms_px: np.ndarray) -> np.ndarray:
        """SAM's alternative masks (2, candidates, h, w) for each hand."""
        import torch

        from ego_forecast_ros.networks.mobilenet import IMAGENET_MEAN, IMAGENET_STD

        size = (TEACHER_SIDE_PX, TEACHER_SIDE_PX)
        image = (cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA) - IMAGENET_MEAN) / IMAGENET_STD
        prompts_px = np.array([_prompts(rough == LEFT, palms_px[0]), _prompts(rough == RIGHT, palms_px[1])])
        with torch.inference_mode():
            output = self._model(
                torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None],
                input_points=torch.tensor(rescale_px(prompts_px, frame.size, size), dtype=torch.float32)[None],
                multimask_output=True,
            )
        return output.pred_masks[0].numpy()


def _same_skin(rgb: np.ndarray, labels: np.ndarray) -> bool:
    left = redness(rgb[labels == LEFT].astype(float))
    right = redness(rgb[labels == RIGHT].astype(float))
    if len(left) == 0 or len(right) == 0:
        return False
    return bool(abs(np.median(left) - np.median(right)) < MAX_REDNESS_GAP)


def _prompts(hand: np.ndarray, palm_px: np.ndarray) -> np.ndarray:
    """Three points (3, 2) well inside a hand: the nearest to its palm, the farthest from it, and one in between."""
    insets_px = cv2.distanceTransform(hand.view(np.uint8), cv2.DIST_L2, 3)
    inner_px = np.argwhere(insets_px >= MIN_PROMPT_INSET * insets_px.max())[:, ::-1]
    by_distance = np.linalg.norm(inner_px - palm_px, axis=1).argsort()
    return inner_px[by_distance[[0, len(inner_px) // 2, -1]]]
