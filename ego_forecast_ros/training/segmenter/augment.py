"""Turn few scenes into many: new viewpoints, backgrounds, skin, clothes, company, light and blur."""

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.segmenter.backgrounds import backdrop, crop
from ego_forecast_ros.training.segmenter.data import STRANGER, Example
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, blob, mottle, paste, saturation

SWAP_SIDES = np.array([0, 2, 1, *range(3, 256)], np.uint8)
COLUMNS, ROWS = np.arange(SIZE[0], dtype=np.float32), np.arange(SIZE[1], dtype=np.float32)[:, None]


def augment(
    wearer: Example, stranger: Example, backgrounds: list[np.ndarray], rng: np.random.Generator, gentle: bool = False
) -> Example:
    """Vary `wearer`. Now and then the hands of `stranger` reach in from the far side.

    `gentle` keeps the hands about where they were, which is a cue to their side, and the light mild.
    """
    kind = rng.random()
    turn_deg = rng.normal(0, 8 if gentle else 35 if rng.random() < 0.15 else 14)
    rgb, labels, palms_px, _ = example = _reframe(wearer, rng, turn_deg, gentle=gentle)
    back = backdrop(backgrounds, rng) if kind < 0.6 else rgb
    if kind < 0.08:
        labels[:] = 0
    company = np.zeros(labels.shape, bool)
    if rng.random() < 0.13:
        other = _reframe(stranger, rng, rng.normal(180, 22), far=True)
        other.labels[other.labels == STRANGER] = 0
        back = _dress(other, back, backgrounds, rng)
        company = other.labels > 0
    if labels.any():
        back = _dress(example, back, backgrounds, rng)
    labels[company & (labels == 0)] = STRANGER
    if rng.random() < 0.35:  # something held or worn, in front of the hands
        held = np.isfinite(palms_px[hand := rng.integers(2), 0]) and rng.random() < 0.6
        cover = blob(rng, palms_px[hand] + rng.normal((0, -10), 14) if held else rng.random(2) * SIZE, 45)
        back = blend(crop(backgrounds, rng), back, cover)
        labels[cover > 127] = 0
    return Example(degrade(back, rng, gentle), labels, palms_px)


def _reframe(
    example: Example, rng: np.random.Generator, turn_deg: float, far: bool = False, gentle: bool = False
) -> Example:
    rgb, labels, palms_px, wrists_px = example
    source = np.array(labels.shape[::-1])
    largest_zoom = np.clip(np.sqrt((0.08 if far else 0.22) / (np.count_nonzero(labels) / labels.size + 0.01)), 1.2, 3)
    zoom = (SIZE / source).max() * largest_zoom ** (1.15 * rng.random() ** 1.3 - 0.15)
    scale = zoom * np.array([np.exp(rng.normal(-0.1, 0.13)), 1])
    half = SIZE / scale / 2
    subjects = palms_px[np.isfinite(palms_px).all(1)]
    if not len(subjects):
        subjects = np.vstack([8 * np.argwhere(labels[::8, ::8].T), source / 2])
    centre = rng.choice(subjects) + rng.normal((0, 0.05), 0.4) * half
    if gentle:
        centre[0] = source[0] * rng.normal(0.5, 0.04)
    centre = np.clip(centre, np.minimum(half, source / 2), np.maximum(source - half, source / 2))
    if not gentle and rng.random() < 0.25:  # hands far up the picture, or half out of it
        centre += rng.uniform(-0.6, 0.6, 2) * half
    flip = rng.random() < 0.5
    linear = cv2.getRotationMatrix2D((0, 0), turn_deg, 1)[:, :2] * (scale * (-1 if flip else 1, 1))
    warp = np.column_stack([linear, SIZE / 2 - linear @ centre])
    rgb = cv2.warpAffine(rgb, warp, INPUT_SIZE, borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.warpAffine(labels, warp, INPUT_SIZE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    points_px = np.array([palms_px, wrists_px]) @ linear.T + warp[:, 2]
    return Example(rgb, cv2.LUT(labels, SWAP_SIDES), *points_px[:, ::-1]) if flip else Example(rgb, labels, *points_px)


def _dress(example: Example, back: np.ndarray, backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Put the hands on `back`, with a shadow, another skin, gloves or sleeves. Changes the example's labels."""
    rgb, labels, palms_px, wrists_px = example
    hands = (labels > 0).view(np.uint8)
    if rng.random() < 0.5:
        shift = np.column_stack([np.eye(2), rng.normal(0, 14, 2)])
        shadow = cv2.blur(cv2.warpAffine(hands * 255, shift, INPUT_SIZE), rng.integers(3, 20, 2).tolist())
        back = blend(cv2.convertScaleAbs(back, alpha=rng.uniform(0.35, 0.85)), back, shadow)
    if rng.random() < 0.7:
        redness = np.array([1, 0.88, 0.8]) ** rng.normal(-0.2, 0.65)
        gain = np.clip(rng.lognormal(np.log(135), 0.42), 45, 235) / (cv2.mean(rgb, hands)[0] + 10)
        rgb = cv2.transform(rgb, np.diag(redness * min(gain, 3)) @ saturation(rng.uniform(0.45, 1.2)))
    if rng.random() < 0.15:  # grime
        rgb = mottle(rgb, rng, (24, 18), 0.18)
    picture = paste(rgb, back, hands > 0)

    glove = _glove(rgb, hands, rng) if rng.random() < 0.16 else None
    cloth = _cloth(backgrounds, rng) if rng.random() < (0.2 if glove is None else 0.5) else None
    glove_end, cuff = rng.uniform(0.1, 1), rng.uniform(0, 1.6) ** 2
    for hand, (palm_px, wrist_px) in enumerate(zip(palms_px, wrists_px, strict=True)):
        x, y = back_px = wrist_px - palm_px
        length_px = np.hypot(x, y)
        if not length_px > 4 or (glove is None and cloth is None):
            continue
        # How far up the arm each pixel lies, in lengths from palm to wrist.
        up_arm = ((COLUMNS - wrist_px[0]) * x + (ROWS - wrist_px[1]) * y) / length_px**2
        arm = (labels == hand + 1).view(np.uint8)
        if glove is not None:
            where = (cv2.dilate(arm, np.ones((2 + (length_px > 14),) * 2, np.uint8)) > 0) & (up_arm < glove_end)
            picture, labels[where] = paste(glove, picture, where), hand + 1
        if cloth is not None:
            ends = np.array([wrist_px, wrist_px + 25 * (back_px + (0, np.copysign(0.3, y) * length_px))]).astype(int)
            cv2.line(arm, ends[0].tolist(), ends[1].tolist(), [1], int(1.2 * length_px))
            where = (cv2.dilate(arm, np.ones((5, 5), np.uint8)) > 0) & (up_arm > cuff) & (labels != 2 - hand)
            picture, labels[where] = paste(cloth, picture, where), 0
    return picture


def _glove(rgb: np.ndarray, hands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The hands' own shading, in one colour and a weave."""
    grey = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (int(rng.integers(1, 4)),) * 2)
    shades = (np.arange(256) / (cv2.mean(grey, hands)[0] + 1))[:, None, None] ** rng.uniform(0.5, 1.1)
    colour = textures.paint(rng) if rng.random() < 0.6 else rng.permutation([40, 130, 220]) * rng.uniform(0.7, 1.1)
    glove = cv2.LUT(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), textures.to_bytes(shades * colour))
    return mottle(glove, rng, (96, 72) if rng.random() < 0.5 else (24, 18), rng.uniform(0, 0.2))


def _cloth(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    pattern = rng.uniform(0, 0.25)
    dye = np.column_stack([np.full((3, 3), pattern), textures.paint(rng) - 300 * pattern])
    folds = (int(rng.integers(6, 40)), int(rng.integers(6, 40)))
    return mottle(cv2.transform(crop(backgrounds, rng), dye), rng, folds, rng.uniform(0.08, 0.3))


def degrade(rgb: np.ndarray, rng: np.random.Generator, gentle: bool = False) -> np.ndarray:
    harsh = not gentle and rng.random() < 0.22
    balance = np.exp(rng.normal(0, 0.2 if rng.random() < 0.2 else 0.07, 3) + rng.normal(0, 0.45 if harsh else 0.2))
    rgb = cv2.transform(rgb, np.diag(balance) @ saturation(rng.uniform(0.25 if harsh else 0.55, 1.3)))
    if rng.random() < 0.6:
        rgb = mottle(rgb, rng, (6, 5) if harsh else (4, 3), 0.45 if harsh else 0.28)
    if rng.random() < 0.15:  # the edge of a shadow, or a pool of light
        edge = cv2.blur(blob(rng, rng.random(2) * SIZE, 260), rng.integers(2, 16, 2).tolist())
        rgb = blend(cv2.convertScaleAbs(rgb, alpha=rng.uniform(0.4, 2)), rgb, edge)
    black = rng.normal(0, 18 if harsh else 9)
    rgb = cv2.LUT(rgb, textures.to_bytes(black + (255 - black) * np.linspace(0, 1, 256) ** rng.lognormal(-0.05, 0.22)))
    if rng.random() < 0.3:
        side = int(rng.choice([5, 7, 11]))
        streak: np.ndarray = np.zeros((side, side), np.float32)
        cv2.line(streak, (side // 2, side // 2), rng.integers(0, side, 2).tolist(), [1])
        streak = cv2.add(streak, cv2.flip(streak, -1))
        rgb = cv2.filter2D(rgb, -1, streak / streak.sum())
    elif rng.random() < 0.25:
        rgb = cv2.addWeighted(rgb, 2, cv2.blur(rgb, (3, 3)), -1, 0)
    if rng.random() < 0.4:
        strength = rng.uniform(0.02, 0.1)
        grain = np.frombuffer(rng.bytes(rgb.size), np.uint8).reshape(rgb.shape)
        rgb = cv2.addWeighted(rgb, 1, grain, strength, -128 * strength)
    if rng.random() < 0.2:
        packed = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))])[1]
        rgb = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return rgb
