"""A picture to draw on in a frame's own pixels, whatever its size."""

import math

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.features import MASK_THRESHOLD

WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
FONT = cv2.FONT_HERSHEY_SIMPLEX
TINT_OPACITY = 0.35
MAX_WIDTH_PX = 1280
NOMINAL_WIDTH_PX = 640  # lines and text are scaled up from their sizes at this width
SUBPIXEL_BITS = 4
MAX_COORDINATE_PX = 1e4  # keeps points far outside the picture within OpenCV's integers
DOT_EDGE_PX = 2
LABEL_SCALE = 0.42
LABEL_GAP_PX = 9
LABEL_PADDING_PX = 2
SIDES = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]])
DARKENING = 3  # divides the picture behind a text

Colour = tuple[int, ...]


class Canvas:
    """Draws on `image`, which shows a frame of `frame_size`. Widths and distances are at the nominal width."""

    def __init__(self, image: np.ndarray, frame_size: tuple[int, int]) -> None:
        self.image = image
        self.size = image.shape[1], image.shape[0]
        self._frame_size = frame_size
        self._line_px = line_width_px(image)

    @classmethod
    def of(cls, frame: Frame) -> "Canvas":
        """A copy of the frame's picture, halved until it fits: halving is several times faster than other scales."""
        scale = 0.5 ** max(math.ceil(math.log2(frame.size[0] / MAX_WIDTH_PX)), 0)
        size = round(frame.size[0] * scale), round(frame.size[1] * scale)
        return cls(shrink(frame.rgb, size), frame.size)

    def tint(self, labels: np.ndarray, colours: tuple[Colour, ...]) -> None:
        labels = cv2.resize(labels, self.size, interpolation=cv2.INTER_NEAREST)
        for label, colour in enumerate(colours, start=1):
            blend = np.column_stack([(1 - TINT_OPACITY) * np.eye(3), TINT_OPACITY * np.array(colour)])
            cv2.copyTo(cv2.transform(self.image, blend), (labels == label).view(np.uint8), self.image)

    def contour(self, probability: np.ndarray, colour: Colour, width: int) -> None:
        region = cv2.resize(probability, self.size) >= MASK_THRESHOLD
        outlines = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(self.image, outlines, -1, colour, width * self._line_px, cv2.LINE_AA)

    def line(self, pixels: np.ndarray, colour: Colour, width: int) -> None:
        self._draw([self._points(pixels)], colour, width)

    def dots(self, pixels: np.ndarray, colour: Colour, width: int) -> None:
        """Each has a black edge, and is a line of no length."""
        lines = list(self._points(pixels)[:, None].repeat(2, 1))
        self._draw(lines, BLACK, width + DOT_EDGE_PX)
        self._draw(lines, colour, width)

    def label(self, text: str, pixel: np.ndarray, colour: Colour, avoided_px: np.ndarray) -> None:
        """Write on a dark ground beside a point, on the side that is furthest from all the `avoided_px`."""
        scale = LABEL_SCALE * self._line_px
        half_text_px = np.array(cv2.getTextSize(text, FONT, scale, self._line_px)[0]) // 2
        point_px = self._points(pixel[None]) >> SUBPIXEL_BITS
        centres_px = point_px + SIDES * (half_text_px + LABEL_GAP_PX * self._line_px)
        gaps_px = np.linalg.norm(centres_px[:, None] - (self._points(avoided_px) >> SUBPIXEL_BITS), axis=2)
        centre_px = centres_px[gaps_px.min(1).argmax()]
        half_ground_px = half_text_px + LABEL_PADDING_PX * self._line_px
        (left, top), (right, bottom) = np.maximum([centre_px - half_ground_px, centre_px + half_ground_px], 0)
        self.image[top:bottom, left:right] //= DARKENING
        origin = (centre_px + half_text_px * (-1, 1)).tolist()
        cv2.putText(self.image, text, origin, FONT, scale, colour, self._line_px, cv2.LINE_AA)

    def distances_px(self, pixels: np.ndarray, pixel: np.ndarray) -> np.ndarray:
        return np.linalg.norm(pixels - pixel, axis=1) * self.size[0] / self._frame_size[0] / self._line_px

    def _points(self, pixels: np.ndarray) -> np.ndarray:
        """The known ones, in OpenCV's fixed-point coordinates."""
        pixels = rescale_px(pixels[np.isfinite(pixels).all(1)], self._frame_size, self.size)
        return (2**SUBPIXEL_BITS * pixels.clip(-MAX_COORDINATE_PX, MAX_COORDINATE_PX)).astype(np.int32)

    def _draw(self, lines: list[np.ndarray], colour: Colour, width: int) -> None:
        cv2.polylines(self.image, lines, False, colour, width * self._line_px, cv2.LINE_AA, SUBPIXEL_BITS)


def line_width_px(image: np.ndarray) -> int:
    return max(round(image.shape[1] / NOMINAL_WIDTH_PX), 1)
