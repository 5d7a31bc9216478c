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
    """By topic, colour last. A `jpeg_quality` of 0 leaves colour raw."""
    head, outgoing = messages.header(frame.stamp_ns, optical_frame), {}
    if frame.depth_m is not None:
        outgoing[CAMERA_INFO_TOPIC] = messages.camera_info(head, frame.intrinsics, frame.size)
        depth_mm = depth_to_mm(frame.depth_m)
        if png_depth:
            data = np.append(np.zeros(DEPTH_HEADER.size, np.uint8), cv2.imencode(".png", depth_mm)[1])
            outgoing[f"{DEPTH_TOPIC}/compressedDepth"] = messages.compressed(head, "16UC1; compressedDepth png", data)
        else:
            outgoing[DEPTH_TOPIC] = messages.image(head, depth_mm)
    if jpeg_quality:
        outgoing[f"{COLOR_TOPIC}/compressed"] = jpeg(messages, head, frame.rgb, jpeg_quality)
    else:
        outgoing[COLOR_TOPIC] = messages.image(head, frame.rgb)
    return outgoing


def jpeg(messages: Messages, head: Any, rgb: np.ndarray, quality: int) -> Any:
    data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return messages.compressed(head, "rgb8; jpeg compressed bgr8", data)
