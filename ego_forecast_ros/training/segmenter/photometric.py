"""Photometric augmentation: lighting, tone curve, blur, noise and compression."""

from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, mottle, random_blob, saturation_matrix


class Lighting(NamedTuple):
    exposure_log_std: float
    saturation_range: tuple[float, float]
    patch_cells: tuple[int, int]  # of the uneven light
    patch_log_std: float
    black_level_std: float


MILD = Lighting(0.2, saturation_range=(0.55, 1.3), patch_cells=(4, 3), patch_log_std=0.28, black_level_std=9)
HARSH = Lighting(0.45, saturation_range=(0.25, 1.3), patch_cells=(6, 5), patch_log_std=0.45, black_level_std=18)
HARSH_PROBABILITY = 0.22

CAST_LOG_STD = 0.07  # of each channel's gain
STRONG_CAST_LOG_STD = 0.2
STRONG_CAST_PROBABILITY = 0.2
UNEVEN_LIGHT_PROBABILITY = 0.6

SPOT_PROBABILITY = 0.15  # a pool of light, or a shadow with an edge
SPOT_SIZE_PX = 260
SPOT_BLUR_RANGE_PX = (2, 16)
SPOT_GAIN_RANGE = (0.4, 2)

GAMMA_LOG_MEAN = -0.05
GAMMA_LOG_STD = 0.22
MOTION_BLUR_PROBABILITY = 0.3
MOTION_BLUR_SIDES_PX = [5, 7, 11]
SHARPEN_PROBABILITY = 0.25  # among the images without motion blur
NOISE_PROBABILITY = 0.4
NOISE_STRENGTH_RANGE = (0.02, 0.1)
MID_GREY = 128
JPEG_PROBABILITY = 0.2
JPEG_QUALITY_RANGE = (25, 80)


def degrade(rgb: np.ndarray, rng: np.random.Generator, gentle: bool = False) -> np.ndarray:
    """With `gentle`, the light is never harsh."""
    harsh = not gentle and rng.random() < HARSH_PROBABILITY
    lighting = HARSH if harsh else MILD
    rgb = _change_colour(rgb, lighting, rng)
    if rng.random() < UNEVEN_LIGHT_PROBABILITY:
        rgb = mottle(rgb, rng, lighting.patch_cells, lighting.patch_log_std)
    if rng.random() < SPOT_PROBABILITY:
        rgb = _add_spot(rgb, rng)
    rgb = _change_tone_curve(rgb, lighting, rng)
    if rng.random() < MOTION_BLUR_PROBABILITY:
        rgb = _add_motion_blur(rgb, rng)
    elif rng.random() < SHARPEN_PROBABILITY:
        rgb = cv2.addWeighted(rgb, 2, cv2.blur(rgb, (3, 3)), -1, 0)  # an unsharp mask
    if rng.random() < NOISE_PROBABILITY:
        rgb = _add_noise(rgb, rng)
    if rng.random() < JPEG_PROBABILITY:
        rgb = _compress(rgb, rng)
    return rgb


def _change_colour(rgb: np.ndarray, lighting: Lighting, rng: np.random.Generator) -> np.ndarray:
    cast_log_std = STRONG_CAST_LOG_STD if rng.random() < STRONG_CAST_PROBABILITY else CAST_LOG_STD
    log_cast = rng.normal(0, cast_log_std, 3)
    log_exposure = rng.normal(0, lighting.exposure_log_std)
    saturation = saturation_matrix(rng.uniform(*lighting.saturation_range))
    return cv2.transform(rgb, np.diag(np.exp(log_cast + log_exposure)) @ saturation)


def _add_spot(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    spot = random_blob(rng, rng.random(2) * SIZE, SPOT_SIZE_PX)
    spot = cv2.blur(spot, rng.integers(*SPOT_BLUR_RANGE_PX, 2).tolist())
    relit = cv2.convertScaleAbs(rgb, alpha=rng.uniform(*SPOT_GAIN_RANGE))
    return blend(relit, rgb, spot)


def _change_tone_curve(rgb: np.ndarray, lighting: Lighting, rng: np.random.Generator) -> np.ndarray:
    black_level = rng.normal(0, lighting.black_level_std)
    gamma = rng.lognormal(GAMMA_LOG_MEAN, GAMMA_LOG_STD)
    curve = black_level + (255 - black_level) * np.linspace(0, 1, 256) ** gamma
    return cv2.LUT(rgb, textures.to_bytes(curve))


def _add_motion_blur(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side_px = int(rng.choice(MOTION_BLUR_SIDES_PX))
    centre = (side_px // 2, side_px // 2)
    end = rng.integers(0, side_px, 2).tolist()
    half_streak = cv2.line(np.zeros((side_px, side_px), np.float32), centre, end, [1])
    streak = cv2.add(half_streak, cv2.flip(half_streak, -1))  # symmetric, so that the image does not shift
    return cv2.filter2D(rgb, -1, streak / streak.sum())


def _add_noise(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    strength = rng.uniform(*NOISE_STRENGTH_RANGE)
    noise = np.frombuffer(rng.bytes(rgb.size), np.uint8).reshape(rgb.shape)
    return cv2.addWeighted(rgb, 1, noise, strength, -MID_GREY * strength)


def _compress(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    quality = int(rng.integers(*JPEG_QUALITY_RANGE))
    _, jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
