"""What every storage format is read into, and reads that stay bounded however damaged the file is."""

import bz2
import os
import sys
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_BYTES = 1 << 29  # twice the largest image that we accept, at four bytes a pixel
BLOCK_BYTES = 1 << 22  # decompressed at a time
ZSTD_START = b"\x28\xb5\x2f\xfd"
DECOMPRESSORS: dict[str, Any] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


class Record(NamedTuple):
    """A message that is not yet deserialised."""

    topic: str
    type_name: str
    logged_ns: int
    data: bytes


class FileChecksumError(ValueError):
    """A check of the whole file failed. The damage could be anywhere, so nothing in the file can be trusted."""


class ExactReader:
    """A file whose short reads raise, so that half a message is never taken for a message."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        position = file.tell()
        self.remaining = file.seek(0, os.SEEK_END) - position
        file.seek(position)

    def read(self, count: int) -> bytes:
        if not 0 <= count <= min(self.remaining, MAX_RECORD_BYTES):
            raise EOFError("it ends in the middle of a record")
        self.remaining -= count
        return self._file.read(count)


def decompress(codec: str, data: bytes, max_bytes: int = MAX_RECORD_BYTES) -> bytes:
    """Decompress to the very end, which verifies the codec's checksums if the writer included them."""
    if codec in ("", "none"):
        return data
    if codec not in DECOMPRESSORS:
        raise ValueError("its compression is unknown")
    blocks = []
    size = 0
    while data:  # several frames may follow each other
        decompressor = DECOMPRESSORS[codec]()
        while not decompressor.eof:
            block = decompressor.decompress(data, BLOCK_BYTES)
            data = b""
            size += len(block)
            if size > min(max_bytes, MAX_RECORD_BYTES):
                raise ValueError(f"its {codec} data is larger than it may be")
            if not block and not decompressor.eof:
                raise EOFError(f"its {codec} data is incomplete")
            blocks.append(block)
        data = decompressor.unused_data
    return b"".join(blocks)


def decompress_file(source: Path, target: Path) -> bool:
    """Decompress a zstd file as far as it goes, and return whether it was complete."""
    with zstd.open(source) as compressed, target.open("xb") as plain:
        try:
            while block := compressed.read1(BLOCK_BYTES):
                plain.write(block)
        except EOFError:
            return False
        except zstd.ZstdError as error:
            raise FileChecksumError(str(error)) from error
    return True
