"""Turn few scenes into many: new viewpoints, backgrounds, skin, light and blur."""

import cv2
import numpy as np

from ego_forecast_ros.hands.grid import INPUT_SIZE
from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.hand_data import Example

SIZE = np.array(INPUT_SIZE)
SWAP_SIDES = np.array([0, 2, 1, *range(3, 256)], np.uint8)


def make_backgrounds(examples: list[Example], rng: np.random.Generator) -> list[np.ndarray]:
    """Return the examples with their hands covered by another part of the picture, and half as many textures."""
    backgrounds = []
    for rgb, labels, _ in examples:
        hands = cv2.dilate(labels, np.ones((25, 25), np.uint8)) > 0
        cover = np.where(hands[::-1, :, None], np.median(rgb[::8, ::8], (0, 1)).astype(np.uint8), rgb[::-1])
        backgrounds.append(np.where(hands[..., None], cover, rgb))
    for _ in range(len(examples) // 2):
        size = (384, 288)
        base = textures.wood(rng, size) if rng.random() < 0.4 else textures.plaster(rng, size, textures.paint(rng))
        backgrounds.append(textures.scatter(rng, base, int(rng.exponential(30)), 150))
    return backgrounds


def augment(example: Example, backgrounds: list[np.ndarray], rng: np.random.Generator) -> Example:
    rgb, labels, palms_px = _reframe(example, rng)
    hands = (labels > 0).astype(np.uint8)
    kind = rng.random()
    if kind < 0.1:
        return Example(_degrade(_background(backgrounds, rng), rng), 0 * labels, np.nan * palms_px)
    backdrop = _background(backgrounds, rng) if kind < 0.55 else rgb
    if rng.random() < 0.5:
        shift = np.column_stack([np.eye(2), rng.normal(0, 14, 2)])
        shadow = cv2.blur(cv2.warpAffine(hands * 255, shift, INPUT_SIZE), rng.integers(3, 20, 2).tolist())
        backdrop = _blend(cv2.convertScaleAbs(backdrop, alpha=rng.uniform(0.35, 0.85)), backdrop, shadow)
    if rng.random() < 0.7:
        redness = np.array([1, 0.88, 0.8]) ** rng.normal(-0.2, 0.6)
        skin = np.clip(rng.lognormal(np.log(135), 0.33), 55, 200) / (cv2.mean(rgb, hands)[0] + 10)
        rgb = cv2.transform(rgb, np.diag(redness * min(skin, 2.5)) @ _saturation(rng.uniform(0.55, 1.2)))
    rgb = _blend(rgb, backdrop, cv2.blur(hands * 255, (3, 3)))
    if rng.random() < 0.3:  # something held or worn, in front of the hands
        cover = _blob(rng, 45)
        rgb = _blend(_background(backgrounds, rng), rgb, cover)
        labels[cover > 127] = 0
    return Example(_degrade(rgb, rng), labels, palms_px)


def _reframe(example: Example, rng: np.random.Generator) -> Example:
    rgb, labels, palms_px = example
    source = np.array(labels.shape[::-1])
    largest_zoom = np.clip(np.sqrt(0.2 / (np.count_nonzero(labels) / labels.size + 0.01)), 1.3, 2.8)
    zoom = (SIZE / source).max() * largest_zoom ** rng.random() ** 1.4
    scale = zoom * np.array([np.exp(rng.normal(-0.1, 0.13)), 1])
    half = SIZE / scale / 2
    subjects = palms_px[np.isfinite(palms_px).all(1)]
    if not len(subjects):
        subjects = np.vstack([8 * np.argwhere(labels[::8, ::8].T), source / 2])
    centre = rng.choice(subjects) + rng.normal((0, 0.05), 0.4) * half
    centre = np.clip(centre, np.minimum(half, source / 2), np.maximum(source - half, source / 2))
    flip = rng.random() < 0.5
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 14), 1)[:, :2] * (scale * (-1 if flip else 1, 1))
    warp = np.column_stack([linear, SIZE / 2 - linear @ centre])
    rgb = cv2.warpAffine(rgb, warp, INPUT_SIZE, borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.warpAffine(labels, warp, INPUT_SIZE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    palms_px = palms_px @ linear.T + warp[:, 2]
    return Example(rgb, cv2.LUT(labels, SWAP_SIDES), palms_px[::-1]) if flip else Example(rgb, labels, palms_px)


def _background(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    def crop() -> np.ndarray:
        image = backgrounds[rng.integers(len(backgrounds))]
        centre = rng.uniform(0.2, 0.8, 2) * image.shape[1::-1]
        warp = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), 0.5 * 4 ** rng.random())
        warp[:, 2] = warp[:, 2] + (SIZE / 2 - centre)
        image = cv2.warpAffine(image, warp, INPUT_SIZE, borderMode=cv2.BORDER_REFLECT)
        mix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.2 else _saturation(rng.uniform(0.3, 1.4))
        return cv2.transform(image, mix * rng.lognormal(0.15, 0.25))

    image = crop()
    if rng.random() < 0.5:  # pasted edges and skin colours that are not hands
        patch = crop()
        if rng.random() < 0.5:
            colour = rng.uniform(90, 230) * np.array([1, 0.75, 0.58]) ** rng.uniform(0.5, 1.5)
            patch = cv2.transform(patch, np.column_stack([np.full((3, 3), 0.1), colour - 30]))
        image = _blend(patch, image, _blob(rng, 170))
    return image


def _degrade(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    balance = np.exp(rng.normal(0, 0.08, 3) + rng.normal(0, 0.22))
    rgb = cv2.transform(rgb, np.diag(balance) @ _saturation(rng.uniform(0.55, 1.3)))
    if rng.random() < 0.5:
        light = textures.to_bytes(128 * np.exp(rng.normal(0, 0.3, (3, 4, 1)).repeat(3, 2)))
        rgb = cv2.multiply(rgb, cv2.resize(light, INPUT_SIZE), scale=1 / 128)
    black = rng.normal(0, 9)
    rgb = cv2.LUT(rgb, textures.to_bytes(black + (255 - black) * np.linspace(0, 1, 256) ** rng.lognormal(-0.05, 0.22)))
    if rng.random() < 0.25:
        streak = cv2.line(np.zeros((7, 7), np.float32), (3, 3), rng.integers(0, 7, 2).tolist(), [1])
        streak = cv2.add(streak, cv2.flip(streak, -1))
        rgb = cv2.filter2D(rgb, -1, streak / streak.sum())
    elif rng.random() < 0.25:
        rgb = cv2.addWeighted(rgb, 2, cv2.blur(rgb, (3, 3)), -1, 0)
    if rng.random() < 0.4:
        strength = rng.uniform(0.02, 0.1)
        grain = np.frombuffer(rng.bytes(rgb.size), np.uint8).reshape(rgb.shape)
        rgb = cv2.addWeighted(rgb, 1, grain, strength, -128 * strength)
    return rgb


def _blob(rng: np.random.Generator, largest_px: float) -> np.ndarray:
    mask = np.zeros(INPUT_SIZE[::-1], np.uint8)
    box = ((rng.random(2) * SIZE).tolist(), (rng.uniform(0.1, 1, 2) * largest_px).tolist(), rng.uniform(0, 180))
    if rng.random() < 0.5:
        return cv2.ellipse(mask, box, [255], -1, cv2.LINE_AA)
    return cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), [255], cv2.LINE_AA)


def _blend(front: np.ndarray, back: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    weight = alpha * np.float32(1 / 255)
    return cv2.blendLinear(front, back, weight, 1 - weight)


def _saturation(amount: float) -> np.ndarray:
    return amount * np.eye(3) + (1 - amount) / 3
