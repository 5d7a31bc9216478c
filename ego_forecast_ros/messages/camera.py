"""A frame as a camera driver's messages."""

from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.compressed import DEPTH_HEADER
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC


def camera_messages(
    messages: Messages, frame: Frame, optical_frame: str, jpeg_quality: int = 0, png_depth: bool = False
) -> dict[str, Any]:
    """Return the messages by topic, colour last. A `jpeg_quality` of 0 leaves colour raw."""
    header = messages.header(frame.stamp_ns, optical_frame)
    by_topic = {}
    if frame.depth_m is not None:
        by_topic[CAMERA_INFO_TOPIC] = messages.camera_info(header, frame.intrinsics, frame.size)
        depth_mm = depth_to_mm(frame.depth_m)
        if png_depth:
            by_topic[f"{DEPTH_TOPIC}/compressedDepth"] = _compressed_depth(messages, header, depth_mm)
        else:
            by_topic[DEPTH_TOPIC] = messages.image(header, depth_mm)
    if jpeg_quality:
        by_topic[f"{COLOR_TOPIC}/compressed"] = jpeg(messages, header, frame.rgb, jpeg_quality)
    else:
        by_topic[COLOR_TOPIC] = messages.image(header, frame.rgb)
    return by_topic


def jpeg(messages: Messages, header: Any, rgb: np.ndarray, quality: int) -> Any:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return messages.compressed(header, "rgb8; jpeg compressed bgr8", data)


def _compressed_depth(messages: Messages, header: Any, depth_mm: np.ndarray) -> Any:
    _, png = cv2.imencode(".png", depth_mm)
    depth_header = np.zeros(DEPTH_HEADER.size, np.uint8)  # only float depth uses its values
    return messages.compressed(header, "16UC1; compressedDepth png", np.append(depth_header, png))
