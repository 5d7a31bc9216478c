"""Procedural RGB textures. Sizes are (width, height). The numbers only set a plausible look."""

import cv2
import numpy as np

WOOD_HUE = np.array([1, 0.76, 0.52])
# Cumulative probabilities of what `scatter` draws. The rest is printed numbers.
CARD_BELOW = 0.55
DISC_BELOW = 0.75
CABLE_BELOW = 0.85
MIN_EXTENT_PX = 3
CABLE_POINTS = 12


def noise(rng: np.random.Generator, size: tuple[int, int], cells: tuple[int, int]) -> np.ndarray:
    """Smooth noise with a standard deviation of about 1, interpolated from a grid of `cells`."""
    return cv2.resize(rng.standard_normal(cells[::-1], np.float32), size, interpolation=cv2.INTER_CUBIC)


def paint(rng: np.random.Generator) -> np.ndarray:
    """A random colour, more often muted than vivid."""
    grey = rng.uniform(25, 235)
    chroma = rng.normal(0, 70, 3)
    saturation = rng.random() ** 1.5
    return (grey + chroma * saturation).clip(0, 255)


def to_bytes(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).astype(np.uint8)


def plaster(rng: np.random.Generator, size: tuple[int, int], colour: np.ndarray) -> np.ndarray:
    width, height = size
    blotches = 0.05 * noise(rng, size, cells=(5, 5))
    speckle = 0.025 * noise(rng, size, cells=(width // 4, height // 4))
    return _shaded(colour, 1 + blotches + speckle)


def wood(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    _, height = size
    rings = 0.5 * np.sin(7 * noise(rng, size, cells=(3, 12)))
    fibres = 0.6 * noise(rng, size, cells=(14, height // 3))
    plank_rows = rng.integers(1, 9)
    planks = cv2.resize(rng.standard_normal((plank_rows, 2), np.float32), size, interpolation=cv2.INTER_NEAREST)
    brightness = rng.uniform(90, 225)
    saturation = rng.uniform(0.5, 1.5)
    return _shaded(brightness * WOOD_HUE**saturation, 1 + 0.08 * (rings + fibres) + 0.06 * planks)


def scatter(rng: np.random.Generator, image: np.ndarray, count: int, largest_px: float) -> np.ndarray:
    """Draw cards, discs, cables and printed numbers over an image, in place."""
    height, width = image.shape[:2]
    for _ in range(count):
        centre_px = rng.uniform(0, (width, height))
        size_px = largest_px * rng.uniform(0.12, 1) ** 2  # most things are small
        extent_px = size_px * rng.uniform(0.4, 1, 2) + MIN_EXTENT_PX
        angle_deg = rng.uniform(0, 180)
        box = (centre_px.tolist(), extent_px.tolist(), angle_deg)
        colour = paint(rng).tolist()
        kind = rng.random()
        if kind < CARD_BELOW:
            cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), colour, cv2.LINE_AA)
        elif kind < DISC_BELOW:
            cv2.ellipse(image, box, colour, cv2.FILLED, cv2.LINE_AA)
        elif kind < CABLE_BELOW:
            bends_px = rng.normal(0, largest_px / 25, (CABLE_POINTS, 2))
            cable_px = centre_px + bends_px.cumsum(0).cumsum(0)  # summing twice gives a smooth curve
            thickness_px = int(rng.integers(1, 4))
            cv2.polylines(image, [cable_px.astype(np.int32)], False, colour, thickness_px, cv2.LINE_AA)
        else:
            text = str(rng.integers(10**6))
            origin_px = centre_px.astype(int).tolist()
            font_scale = extent_px[0] / 80 + 0.3
            cv2.putText(image, text, origin_px, cv2.FONT_HERSHEY_SIMPLEX, font_scale, colour, 1, cv2.LINE_AA)
    return image


def _shaded(colour: np.ndarray, shade: np.ndarray) -> np.ndarray:
    return to_bytes(shade[..., None] * colour.astype(np.float32))
