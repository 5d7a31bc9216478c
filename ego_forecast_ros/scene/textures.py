"""Procedural RGB textures."""

import cv2
import numpy as np


def noise(rng: np.random.Generator, size: tuple[int, int], cells: tuple[int, int]) -> np.ndarray:
    """Smooth noise of about unit spread. Sizes are (width, height)."""
    return cv2.resize(rng.standard_normal(cells[::-1], np.float32), size, interpolation=cv2.INTER_CUBIC)


def paint(rng: np.random.Generator) -> np.ndarray:
    """A colour, more often muted than vivid."""
    return (rng.uniform(25, 235) + rng.normal(0, 70, 3) * rng.random() ** 1.5).clip(0, 255)


def to_bytes(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).astype(np.uint8)


def plaster(rng: np.random.Generator, size: tuple[int, int], colour: np.ndarray) -> np.ndarray:
    shade = 1 + 0.05 * noise(rng, size, (5, 5)) + 0.025 * noise(rng, size, (size[0] // 4, size[1] // 4))
    return to_bytes(shade[..., None] * colour.astype(np.float32))


def wood(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    grain = np.sin(7 * noise(rng, size, (3, 12))) * 0.5 + noise(rng, size, (14, size[1] // 3)) * 0.6
    planks = cv2.resize(rng.standard_normal((rng.integers(1, 9), 2), np.float32), size, interpolation=cv2.INTER_NEAREST)
    colour = rng.uniform(90, 225) * np.array([1, 0.76, 0.52]) ** rng.uniform(0.5, 1.5)
    return to_bytes((1 + 0.08 * grain + 0.06 * planks)[..., None] * colour.astype(np.float32))


def scatter(rng: np.random.Generator, image: np.ndarray, count: int, largest_px: float) -> np.ndarray:
    """Strew cards, discs, cables and print over an image, in place."""
    for _ in range(count):
        centre = rng.uniform(0, image.shape[1::-1])
        extent = largest_px * rng.uniform(0.12, 1) ** 2 * rng.uniform(0.4, 1, 2) + 3
        box, colour, kind = (centre.tolist(), extent.tolist(), rng.uniform(0, 180)), paint(rng).tolist(), rng.random()
        if kind < 0.55:
            cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), colour, cv2.LINE_AA)
        elif kind < 0.75:
            cv2.ellipse(image, box, colour, -1, cv2.LINE_AA)
        elif kind < 0.85:
            cable = centre + rng.normal(0, largest_px / 25, (12, 2)).cumsum(0).cumsum(0)
            cv2.polylines(image, [cable.astype(np.int32)], False, colour, int(rng.integers(1, 4)), cv2.LINE_AA)
        else:
            text = str(rng.integers(10**6))
            cv2.putText(image, text, centre.astype(int).tolist(), 0, extent[0] / 80 + 0.3, colour, 1, cv2.LINE_AA)
    return image
