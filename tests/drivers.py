"""One frame in each of the forms that camera drivers send."""

import struct
from itertools import groupby

import cv2
import numpy as np

from ego_forecast_ros import Intrinsics
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.scene.arms import both_arms
from ego_forecast_ros.scene.canvas import Canvas

COLOUR_T_DEPTH = pose_from(rotation_from_vector([0.01, -0.02, 0.005]), [0.03, 0.002, 0])
DEPTH_LENS = Intrinsics(330, 330, 423.5, 239.5)
DEPTH_SIZE = (848, 480)
INVERSE_A, INVERSE_B = 10100.0, -1009.0  # compressedDepth's, at its defaults of 100 and 10 m


def rvl(values):
    """A plain encoder, one number at a time."""
    nibbles = []
    for number in rvl_numbers(values.ravel().tolist()):
        while number > 7:
            nibbles.append(8 | (number & 7))
            number >>= 3
        nibbles.append(number)
    nibbles += [0] * (-len(nibbles) % 8)  # fill the last word
    big_endian = bytes.fromhex("".join(f"{nibble:x}" for nibble in nibbles))
    words = np.frombuffer(big_endian, ">u4").astype("<u4")
    height, width = values.shape
    return struct.pack("<II", width, height) + words.tobytes()


def rvl_numbers(pixels):
    """For each run: its count of zeros, its count of other pixels, and their zigzag-coded differences."""
    zero_count = 0
    previous = 0
    for is_nonzero, run in groupby(pixels, bool):
        run = list(run)
        if not is_nonzero:
            zero_count = len(run)
            continue
        yield zero_count
        yield len(run)
        zero_count = 0
        for pixel in run:
            difference = pixel - previous
            yield 2 * difference if difference >= 0 else -2 * difference - 1
            previous = pixel
    if zero_count:
        yield zero_count
        yield 0


def packed_depth(messages, header, depth_m, encoding, codec):
    values = depth_to_mm(depth_m)
    if encoding == "32FC1":
        values = np.where(depth_m > 0, INVERSE_A / np.maximum(depth_m, 0.16) + INVERSE_B, 0).astype(np.uint16)
    payload = rvl(values) if codec == "rvl" else cv2.imencode(".png", values)[1].tobytes()
    data = np.frombuffer(struct.pack("<iff", 0, INVERSE_A, INVERSE_B) + payload, np.uint8)
    return messages.compressed(header, f"{encoding}; compressedDepth {codec}".strip(), data)


def raw(messages, header, pixels, encoding, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    layout = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "encoding": encoding}
    return messages.make(
        "sensor_msgs/Image", header=header, data=rows.ravel(), is_bigendian=int(pixels.dtype.byteorder == ">"), **layout
    )


def colour_forms(messages, header, rgb):
    return {
        "bgr8, padded": raw(messages, header, rgb[..., ::-1], "bgr8", 5),
        "bgra8": raw(messages, header, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA), "bgra8"),
        "YUYV": raw(messages, header, cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2), "yuv422_yuy2"),
    }


def depth_forms(messages, header, depth_m):
    floats = np.where(depth_m > 0, depth_m, np.resize([np.nan, np.inf, -np.inf], depth_m.shape)).astype("<f4")
    return {
        "32FC1": raw(messages, header, floats, "32FC1"),
        "big-endian, padded": raw(messages, header, depth_to_mm(depth_m).astype(">u2"), "16UC1", 6),
    }


def unregistered_depth_m(scene, posture):
    """What a wider depth sensor beside the colour camera sees."""
    canvas = Canvas(DEPTH_LENS, DEPTH_SIZE, posture.world_T_head @ COLOUR_T_DEPTH)
    for panel in scene.room.panels:
        canvas.draw_panel(panel)
    canvas.draw_limbs([*scene.room.limbs, *both_arms(scene.wearer, posture)], scene.room.light)
    return canvas.depth_m
