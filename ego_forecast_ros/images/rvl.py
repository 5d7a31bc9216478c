"""Decode RVL, the lossless depth codec of Wilson (2017).

After the width and height comes a stream of variable-length numbers, in runs: a count of zero pixels, a count of
non-zero pixels, and for each of those its zigzag-coded difference from the non-zero pixel before it.
"""

import struct

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_size

RVL_HEADER = struct.Struct("<II")  # width and height
WORD_BYTES = 4
COUNTS_PER_RUN = 2
MAX_BYTES_PER_PIXEL = 8  # more than any valid image needs

# A number is a series of nibbles. Each holds three bits, least significant first, and a flag that more follow.
VALUE_BITS = 3
VALUE_MASK = 0b0111
CONTINUE_FLAG = 0b1000
MAX_NIBBLES = 10  # so that a number fits in an int32


def decode_rvl(payload: bytes) -> np.ndarray:
    if len(payload) < RVL_HEADER.size:
        raise EgoForecastError(f"an RVL image is truncated: {len(payload)} bytes")
    width, height = RVL_HEADER.unpack_from(payload)
    check_size(width, height)
    pixel_count = width * height
    numbers = _decode_numbers(payload[RVL_HEADER.size : RVL_HEADER.size + MAX_BYTES_PER_PIXEL * pixel_count])

    run_starts = []
    end = 0
    decoded_pixels = 0
    while decoded_pixels < pixel_count and end + COUNTS_PER_RUN <= len(numbers):
        run_starts.append(end)
        zero_count = numbers.item(end)
        nonzero_count = numbers.item(end + 1)
        decoded_pixels += zero_count + nonzero_count
        end += COUNTS_PER_RUN + nonzero_count
    if decoded_pixels != pixel_count or end > len(numbers):
        raise EgoForecastError(f"a {width}x{height} RVL image is corrupt or truncated")

    count_indices = np.add.outer(run_starts, range(COUNTS_PER_RUN)).ravel()
    is_nonzero = np.tile([False, True], len(run_starts)).repeat(numbers[count_indices])
    zigzags = np.delete(numbers[:end], count_indices)
    differences = (zigzags >> 1) ^ -(zigzags & 1)
    image = np.zeros(pixel_count, np.uint16)
    image[is_nonzero] = differences.cumsum()
    return image.reshape(height, width)


def _decode_numbers(data: bytes) -> np.ndarray:
    # The nibbles are packed into little-endian words, from each word's most significant end.
    words = np.frombuffer(data, "<u4", len(data) // WORD_BYTES)
    ordered_bytes = words.byteswap().view(np.uint8)
    nibbles = np.column_stack([ordered_bytes >> 4, ordered_bytes & 0x0F]).ravel()
    last_nibbles = np.flatnonzero(nibbles < CONTINUE_FLAG)
    lengths = np.diff(last_nibbles, prepend=-1)
    if lengths.max(initial=0) > MAX_NIBBLES:
        raise EgoForecastError("an RVL image is corrupt")

    # Build all numbers at once, from each one's last nibble back to its first.
    numbers = nibbles[last_nibbles].astype(np.int32)
    unfinished = np.flatnonzero(lengths > 1)
    for back in range(1, MAX_NIBBLES):
        lower_bits = nibbles[last_nibbles[unfinished] - back] & VALUE_MASK
        numbers[unfinished] = (numbers[unfinished] << VALUE_BITS) | lower_bits
        unfinished = unfinished[lengths[unfinished] > back + 1]
    return numbers
