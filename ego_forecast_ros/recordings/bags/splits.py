"""Open one storage file of a bag: by its index if that works, or else front to back."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from io import BufferedReader, FileIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1, rosbag2

from ego_forecast_ros.recordings.bags.mcap_file import IndexedMcap
from ego_forecast_ros.recordings.bags.records import FileChecksumError, Record, decompress_file
from ego_forecast_ros.recordings.bags.salvage import needs_recovery, scan_records
from ego_forecast_ros.recordings.bags.storage import is_ros1
from ego_forecast_ros.support.timing import NS_PER_S

URI_CHARACTERS = frozenset("?#%")  # rosbags puts an sqlite file's path into a URI without escaping these

OnDamage = Callable[[str], None]  # takes a sentence whose subject, the file, is left out


class IndexedSplit:
    """A whole sqlite or ROS 1 file, read by `rosbags`. It is read up to its first damage."""

    def __init__(self, reader: Any, on_damage: OnDamage) -> None:
        self._reader = reader
        self._on_damage = on_damage
        self._connections = [connection for connection in reader.connections if connection.msgcount]
        self.types = {str(connection.topic): str(connection.msgtype) for connection in self._connections}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        connections = [connection for connection in self._connections if connection.topic in topics]
        if not connections:  # to rosbags, none means all
            return
        logged_ns = self._reader.start_time
        try:
            for connection, logged_ns, data in self._reader.messages(connections):
                yield Record(connection.topic, connection.msgtype, logged_ns, data)
        except Exception as error:  # damage surfaces as the error of whichever decoder meets it
            intact_s = (logged_ns - self._reader.start_time) / NS_PER_S
            self._on_damage(f"is damaged after {intact_s:.1f} s; the rest is lost ({error})")


class ScannedSplit:
    """A file without a usable index. One pass finds its topics, and how much of it is intact."""

    def __init__(self, path: Path, on_damage: OnDamage) -> None:
        self.types: dict[str, str] = {}
        self._path = path
        self._intact_count = 0
        first_ns = last_ns = 0
        try:
            for record in scan_records(path):
                self.types.setdefault(record.topic, record.type_name)
                self._intact_count += 1
                first_ns = first_ns or record.logged_ns
                last_ns = record.logged_ns
        except FileChecksumError:
            raise
        except Exception as error:  # damage surfaces as the error of whichever decoder meets it
            kept = f"{self._intact_count} messages ({(last_ns - first_ns) / NS_PER_S:.1f} s)"
            on_damage(f"is cut short or damaged after {kept}; the rest is lost ({error})")

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for record in islice(scan_records(self._path), self._intact_count):
            if record.topic in topics:
                yield record


Split = IndexedMcap | IndexedSplit | ScannedSplit


class _BoundedPath:
    """A path for `rosbags`, which would allocate as many bytes as a damaged length field asks for."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def exists(self) -> bool:
        return self._path.exists()

    def open(self, mode: str) -> BufferedReader:
        return _BoundedFile(self._path)


class _BoundedFile(BufferedReader):
    def __init__(self, path: Path) -> None:
        super().__init__(FileIO(path))
        self._file_bytes = path.stat().st_size

    def read(self, count: int | None = -1) -> bytes:
        return super().read(None if count is None else min(count, self._file_bytes))


def open_split(path: Path, stack: ExitStack, on_damage: OnDamage) -> Split | None:
    """Return None if nothing in the file can be trusted. `stack` closes it."""
    try:
        if path.suffix == ".zstd":
            path = _decompressed(path, stack, on_damage)
        with suppress(Exception):  # whatever stopped it, reading front to back either works or names the damage
            return _open_indexed(path, stack, on_damage)
        return ScannedSplit(path, on_damage)
    except FileChecksumError as error:
        on_damage(f"is damaged at an unknown place, so all of it is left out ({error})")
        return None


def _decompressed(path: Path, stack: ExitStack, on_damage: OnDamage) -> Path:
    plain = Path(stack.enter_context(TemporaryDirectory()), path.stem)
    if not decompress_file(path, plain):
        on_damage("is cut short")
    return plain


def _open_indexed(path: Path, stack: ExitStack, on_damage: OnDamage) -> Split:
    if path.suffix == ".mcap":
        return IndexedMcap(stack.enter_context(path.open("rb")), on_damage)
    if is_ros1(path):
        bounded_path: Any = _BoundedPath(path)
        return IndexedSplit(stack.enter_context(rosbag1.Reader(bounded_path)), on_damage)
    if needs_recovery(path) or URI_CHARACTERS.intersection(str(path)):
        raise ValueError("rosbags would misread this sqlite file")
    return IndexedSplit(stack.enter_context(rosbag2.Reader(path)), on_damage)
