"""One frame in each of the forms that camera drivers send."""

import struct

import cv2
import numpy as np

from ego_forecast_ros import Intrinsics
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.scene.arms import both_arms
from ego_forecast_ros.scene.canvas import Canvas

COLOUR_T_DEPTH = pose_from(rotation_from_vector([0.01, -0.02, 0.005]), [0.03, 0.002, 0])
DEPTH_LENS, DEPTH_SIZE = Intrinsics(330, 330, 423.5, 239.5), (848, 480)
INVERSE_A, INVERSE_B = 10100.0, -1009.0  # compressedDepth's, at its defaults of 100 and 10 m


def rvl(values):
    """A plain encoder, one number at a time."""
    numbers, previous = [], 0
    flat = values.ravel().astype(int)
    edges = [0, *np.flatnonzero(np.diff(flat > 0, prepend=False, append=False)).tolist(), len(flat), len(flat)]
    for zeros_from, first, end in zip(edges[::2], edges[1::2], edges[2::2], strict=False):
        if zeros_from < len(flat):
            numbers += [first - zeros_from, end - first]
        for value in flat[first:end].tolist():
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    digits = ""
    for number in numbers:
        while number > 7:
            digits, number = digits + f"{8 | number & 7:x}", number >> 3
        digits += f"{number:x}"
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4").astype("<u4")
    return struct.pack("<II", *values.shape[::-1]) + words.tobytes()


def packed_depth(messages, head, depth_m, encoding, codec):
    values = depth_to_mm(depth_m)
    if encoding == "32FC1":
        values = np.where(depth_m > 0, INVERSE_A / np.maximum(depth_m, 0.16) + INVERSE_B, 0).astype(np.uint16)
    payload = rvl(values) if codec == "rvl" else cv2.imencode(".png", values)[1].tobytes()
    data = np.frombuffer(struct.pack("<iff", 0, INVERSE_A, INVERSE_B) + payload, np.uint8)
    return messages.compressed(head, f"{encoding}; compressedDepth {codec}".strip(), data)


def raw(messages, head, pixels, encoding, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    layout = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "encoding": encoding}
    return messages.make(
        "sensor_msgs/Image", header=head, data=rows.ravel(), is_bigendian=int(pixels.dtype.byteorder == ">"), **layout
    )


def colour_forms(messages, head, rgb):
    return {
        "bgr8, padded": raw(messages, head, rgb[..., ::-1], "bgr8", 5),
        "bgra8": raw(messages, head, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA), "bgra8"),
        "YUYV": raw(messages, head, cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2), "yuv422_yuy2"),
    }


def depth_forms(messages, head, depth_m):
    floats = np.where(depth_m > 0, depth_m, np.resize([np.nan, np.inf, -np.inf], depth_m.shape)).astype("<f4")
    return {
        "32FC1": raw(messages, head, floats, "32FC1"),
        "big-endian, padded": raw(messages, head, depth_to_mm(depth_m).astype(">u2"), "16UC1", 6),
    }


def unregistered_depth_m(scene, posture):
    """What a wider depth sensor beside the colour camera sees."""
    canvas = Canvas(DEPTH_LENS, DEPTH_SIZE, posture.world_T_head @ COLOUR_T_DEPTH)
    for panel in scene.room.panels:
        canvas.draw_panel(panel)
    canvas.draw_limbs([*scene.room.limbs, *both_arms(scene.wearer, posture)], scene.room.light)
    return canvas.depth_m
