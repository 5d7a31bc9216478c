"""The messages of a ROS 1 or ROS 2 bag, whole or cut short, without ROS."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from ruamel.yaml import YAML, YAMLError

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.messages.typestore import STORE, ros1_store
from ego_forecast_ros.recordings.bags.salvage import Record, is_ros1, read_records, torn_bytes, zstd
from ego_forecast_ros.recordings.bags.storage import storage_files
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.support.timing import NS_PER_S

ZSTD_START = b"\x28\xb5\x2f\xfd"


class Logged(NamedTuple):
    topic: str
    logged_ns: int
    message: Any


def _decode(data: bytes, kind: str, ros1: bool) -> Any:
    if ros1:
        return ros1_store().deserialize_ros1(data, kind)
    # Only metadata.yaml says that each message is compressed, and a bare file has none.
    return STORE.deserialize_cdr(zstd.decompress(data) if data[:4] == ZSTD_START else data, kind)


class IndexedLog:
    def __init__(self, readers: list[Any], ros1: bool) -> None:
        self._readers, self._ros1 = readers, ros1
        self.kinds = {c.topic: c.msgtype for reader in readers for c in reader.connections if c.msgcount}

    def messages(self, *topics: str) -> Iterator[Logged]:
        for reader in self._readers:
            if connections := [connection for connection in reader.connections if connection.topic in topics]:
                for connection, logged_ns, data in reader.messages(connections):
                    yield Logged(connection.topic, logged_ns, _decode(data, connection.msgtype, self._ros1))

    def first(self, topic: str) -> Any:
        return next(self.messages(topic)).message


class SalvagedLog:
    """One pass finds the topics and how much of each file is intact."""

    def __init__(self, files: list[Path], report: Report) -> None:
        self._ros1 = is_ros1(files[0])
        self._intact = dict.fromkeys(files, 0)
        self._firsts: dict[str, Record] = {}
        for file in files:
            first_ns = last_ns = 0
            try:
                for record in read_records(file):
                    self._firsts.setdefault(record.topic, record)
                    self._intact[file] += 1
                    first_ns, last_ns = first_ns or record.logged_ns, record.logged_ns
            except Exception as error:  # damage surfaces as the error of whichever decoder meets it
                if not self._firsts and file == files[-1]:
                    raise
                kept = f"{self._intact[file]} messages ({(last_ns - first_ns) / NS_PER_S:.1f} s)"
                report.note(
                    f"{file.name} is cut short or damaged after {kept}; the rest is lost ({error})", partial=True
                )
        self.kinds = {topic: record.kind for topic, record in self._firsts.items()}

    def messages(self, *topics: str) -> Iterator[Logged]:
        for file, count in self._intact.items():
            for _, record in zip(range(count), read_records(file), strict=False):
                if record.topic in topics:
                    yield Logged(record.topic, record.logged_ns, _decode(record.data, record.kind, self._ros1))

    def first(self, topic: str) -> Any:
        return _decode(self._firsts[topic].data, self.kinds[topic], self._ros1)


Log = IndexedLog | SalvagedLog


@contextmanager
def open_log(path: Path, report: Report) -> Iterator[Log]:
    try:
        with ExitStack() as stack:
            yield _open(path, report, stack)
    except EgoForecastError:
        raise
    except Exception as error:
        raise EgoForecastError(f"cannot read the bag {path}: {error}") from error


def _open(path: Path, report: Report, stack: ExitStack) -> Log:
    files, listed = storage_files(path), (path / "metadata.yaml").exists()
    # rosbags ignores sqlite's write-ahead log and torn pages, and puts the path into a URI unescaped.
    unfit = any(
        f.suffix == ".db3" and (Path(f"{f}-wal").exists() or torn_bytes(f) or {*str(f)} & {*"?#%"}) for f in files
    )
    if not unfit:
        with suppress(Exception):  # whatever stopped it, reading front to back either works or names the damage
            ros1 = bool(files) and is_ros1(files[0])
            readers = map(rosbag1.Reader, files) if ros1 else [rosbag2.Reader(path)]
            return IndexedLog([stack.enter_context(reader) for reader in readers], ros1)
    if not files:
        raise EgoForecastError(f"{path} holds no .mcap or .db3 file")
    log = SalvagedLog(files, report)
    if listed and (missing := _missing_files(path)):
        report.note(f"{', '.join(missing)} is listed in metadata.yaml but missing", partial=True)
    elif not listed and not report.partial and (path.is_dir() or is_ros1(path)):
        report.note("the recorder never closed it, so its last moments may be lost", partial=True)
    return log


def _missing_files(folder: Path) -> list[str]:
    try:
        listed = YAML(typ="safe").load(folder / "metadata.yaml")["rosbag2_bagfile_information"]["relative_file_paths"]
        return [name for name in (Path(entry).name for entry in listed) if not (folder / name).exists()]
    except (YAMLError, KeyError, TypeError):  # the metadata was itself cut short
        return []
