"""Read arrays from an .npz file in bounded time and memory, whatever it holds.

`numpy.load` allocates whatever an array's header claims. Here each header is checked against the expected shape first.
"""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from ego_forecast_ros.errors import EgoForecastError, brief

MAX_ARRAYS = 1_000
MAX_READ_BYTES = 1 << 20  # arrays are read in smaller chunks, so this only limits the archive's index
MAX_ITEM_BYTES = 256  # of one number or string
NPY_VERSION = (1, 0)  # NumPy writes later versions only for structured types
# NumPy's letters for kinds of type.
KINDS = {"numbers": "iuf", "numbers or flags": "iufb", "whole numbers": "iu", "text": "U"}


class NpzReader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.namelist()

    def numbers(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        return self._read(name, "numbers", shape)

    def rows(self, name: str, row_shape: tuple[int, ...], max_rows: int) -> np.ndarray:
        """Numbers of shape (N, *row_shape), for any N up to `max_rows`."""
        return self._read(name, "numbers", row_shape, max_rows)

    def integer(self, name: str) -> int:
        return int(self._read(name, "whole numbers", ()))

    def text(self, name: str) -> str:
        return str(self._read(name, "text", ()))

    def array(self, name: str, max_bytes: int) -> np.ndarray:
        """Numbers or flags of any shape."""
        _check_size(f"`{name}`", self._entry(name).file_size, max_bytes)
        return self._read(name, "numbers or flags", None)

    def arrays(self, max_bytes: int) -> dict[str, np.ndarray]:
        """Every array, by name. The limit is on their sum."""
        entries = self._archive.infolist()
        _check_size("its content", sum(entry.file_size for entry in entries), max_bytes)
        names = (entry.filename.removesuffix(".npy") for entry in entries)
        return {name: self.array(name, max_bytes) for name in names}

    def _entry(self, name: str) -> ZipInfo:
        if name not in self:
            raise EgoForecastError(f"it has no `{name}`")
        return self._archive.getinfo(f"{name}.npy")

    def _read(self, name: str, kind: str, shape: tuple[int, ...] | None, max_rows: int | None = None) -> np.ndarray:
        entry = self._entry(name)
        with _as_damage(f"`{name}`"), self._archive.open(entry) as member:
            return _read_array(member, entry.file_size, name, kind, shape, max_rows)


def read_npy(path: Path, content: str) -> np.ndarray:
    """Read an .npy file of numbers. It is not compressed, so its own size bounds the memory."""
    with _naming(path, content), path.open("rb") as file, _as_damage("the array"):
        return _read_array(file, path.stat().st_size, path.stem, "numbers", None)


@contextmanager
def open_npz(path: Path, content: str) -> Iterator[NpzReader]:
    """An EgoForecastError from the reader, or from the caller's own checks, becomes "`path` is not `content`: ..."."""
    with _naming(path, content), _ShortReads(path) as file, _open_archive(file) as archive:
        yield NpzReader(archive)


@contextmanager
def _naming(path: Path, content: str) -> Iterator[None]:
    try:
        if not path.is_file():
            raise EgoForecastError("it is not a regular file" if path.exists() else "there is no such file")
        yield
    except (OSError, EgoForecastError) as error:
        raise EgoForecastError(f"{path} is not {content}: {brief(error)}") from error


def _read_array(
    file: IO[bytes], file_bytes: int, name: str, kind: str, shape: tuple[int, ...] | None, max_rows: int | None = None
) -> np.ndarray:
    if npy.read_magic(file) != NPY_VERSION:
        raise EgoForecastError(f"`{name}` is not in version 1.0 of the .npy format")
    stored_shape, _, dtype = npy.read_array_header_1_0(file)
    if dtype.kind not in KINDS[kind] or dtype.itemsize > MAX_ITEM_BYTES:
        raise EgoForecastError(f"`{name}` must hold {kind}, got {dtype}")
    if shape is not None:
        _check_shape(name, stored_shape, shape, max_rows)
    # An archive's checksum is only verified when a member is read to its very end.
    if file.tell() + math.prod(stored_shape) * dtype.itemsize != file_bytes:
        raise EgoForecastError(f"`{name}` is damaged: its size does not match its header")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _check_size(part: str, size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise EgoForecastError(f"{part} takes {size_bytes} bytes, and the limit is {max_bytes}")


class _ShortReads(io.FileIO):
    """`ZipFile` reads an archive's whole index at once and parses all of it, so a huge one has to be stopped here."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > MAX_READ_BYTES:
            raise EgoForecastError(f"its index is over the limit of {MAX_READ_BYTES} bytes")
        return super().read(size)


def _open_archive(file: io.FileIO) -> ZipFile:
    with _as_damage("the archive"):
        archive = ZipFile(file)
        if len(archive.infolist()) > MAX_ARRAYS:
            raise EgoForecastError(f"it holds more than {MAX_ARRAYS} arrays")
        # The index has no checksum, and damage to it must not make an optional array seem absent.
        for entry in archive.infolist():
            if entry.comment:  # NumPy writes none; a wrong comment length swallows the entries that follow
                raise EgoForecastError("the archive's index is damaged")
            if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others are not unpacked in chunks
                raise EgoForecastError("it is compressed in a way that NumPy does not write")
            archive.open(entry).close()  # compares the entry's name with the one beside its data
    return archive


def _check_shape(name: str, stored: tuple[int, ...], expected: tuple[int, ...], max_rows: int | None) -> None:
    if max_rows is not None:
        row_count = stored[0] if stored else 0
        if not 0 <= row_count <= max_rows:
            raise EgoForecastError(f"`{name}` claims {row_count} rows, and the limit is {max_rows}")
        expected = (row_count, *expected)
    if stored != expected:
        raise EgoForecastError(f"`{name}` must have shape {expected}, got {stored}")


@contextmanager
def _as_damage(part: str) -> Iterator[None]:
    try:
        yield
    except EgoForecastError:
        raise
    except Exception as error:  # on bad bytes, zipfile, zlib and NumPy raise errors that share no narrower base
        raise EgoForecastError(f"{part} cannot be read: {brief(error)}") from error
