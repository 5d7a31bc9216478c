"""Stamp a camera's images by their arrival when its driver does not stamp them."""

import zlib
from collections import deque
from collections.abc import Callable
from typing import Any

from ego_forecast_ros.images.liveness import REMEMBERED_IMAGES
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.support.timing import NS_PER_S

MIN_IMAGES_PER_STAMP = 3  # this many different images under one stamp are no accident


class Restamper:
    """If either stream has no working stamps, both go by arrival, so that they stay on one clock.

    A frozen driver repeats its image as well as its stamp. Such an image keeps the stamp of the one before it, so that
    it is dropped as a repeat.
    """

    def __init__(self, clock_name: str, note: Callable[[str], None]) -> None:
        self._clock_name = clock_name
        self._note = note
        self._streams = [_Stream(), _Stream()]  # colour, then depth
        self._is_certain = False
        self._has_noted = False

    def assume_unstamped(self) -> None:
        """For a reader that has looked ahead, so that the first images are restamped too."""
        self._is_certain = True

    def restamp(self, image: Any, is_depth: bool, arrived_ns: int) -> None:
        """Change the message's stamp in place, if that is needed."""
        stream = self._streams[is_depth]
        is_new = stream.add(image)
        if not (self._is_certain or any(each.is_unstamped for each in self._streams)):
            stream.given_ns = stamp_of(image)
            return
        if not self._has_noted:
            self._has_noted = True
            self._note(f"the images' header stamps are zero or never change, so the time of {self._clock_name} is used")
        if is_new:
            stream.given_ns = arrived_ns
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(stream.given_ns, NS_PER_S)


class _Stream:
    def __init__(self) -> None:
        self.given_ns = 0  # the stamp that its last image left with
        self._header_ns: int | None = None
        self._has_advanced = False
        self._checksums: deque[int] = deque(maxlen=REMEMBERED_IMAGES)  # of the images under the current stamp

    @property
    def is_unstamped(self) -> bool:
        return len(self._checksums) >= MIN_IMAGES_PER_STAMP

    def add(self, image: Any) -> bool:
        """Return whether the image is new. Pixels are only read while the stamp is zero or has never changed."""
        header_ns = stamp_of(image)
        has_changed = self._header_ns is not None and header_ns != self._header_ns
        self._header_ns = header_ns
        if has_changed:
            self._has_advanced = True
            self._checksums.clear()
        if self._has_advanced and header_ns:
            return has_changed

        checksum = zlib.crc32(image.data)
        if checksum in self._checksums:
            return False
        self._checksums.append(checksum)
        return True
