"""The messages of a ROS 1 or ROS 2 bag, without ROS. What is damaged or missing is left out, and reported."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.messages.typestore import STORE, ros1_store
from ego_forecast_ros.recordings.bags.records import ZSTD_START, Record, decompress
from ego_forecast_ros.recordings.bags.splits import ScannedSplit, Split, open_split
from ego_forecast_ros.recordings.bags.storage import METADATA_NAME, find_splits, is_ros1
from ego_forecast_ros.recordings.report import Report

MAX_LISTED_LOSSES = 10
MAX_LOSS_CHARACTERS = 400  # a decoder's error may quote damaged data


class Logged(NamedTuple):
    topic: str
    logged_ns: int
    message: Any


class Log:
    """An open bag. `kinds` gives the message type of each topic that has messages."""

    def __init__(self, path: Path, report: Report, stack: ExitStack) -> None:
        files, missing = find_splits(path)
        if not files:
            raise EgoForecastError(f"{path} holds no .mcap or .db3 file")
        self._report = report
        self._is_ros1 = is_ros1(files[0])
        self._losses: list[str] = []
        self._is_open = False

        splits = [open_split(file, stack, partial(self._note_loss, file.name)) for file in files]
        self._splits: list[Split] = [split for split in splits if split]
        self.types = {topic: type_name for split in self._splits for topic, type_name in split.types.items()}
        if self._losses and not self.types:
            raise EgoForecastError(f"cannot read the bag {path}: {self._losses[0]}")

        for name in missing:
            self._note_loss(name, "is missing")
        if not self._losses and self._was_left_open(path):
            self._note_loss("the recorder", "never closed it, so its last moments may be lost")
        self._is_open = True
        for loss in self._losses:
            report.note(loss, partial=True)

    def messages(self, *topics: str) -> Iterator[Logged]:
        for record in self._records(set(topics)):
            yield from self._deserialised(record)

    def first_messages(self, topics: Collection[str]) -> Iterator[Logged]:
        """Yield the first readable message of each topic, without a pass over the bag for each."""
        unseen = set(topics)
        while unseen:
            # Each pass is short, and the next reads only the topics that are still unseen.
            batch = islice(self.messages(*unseen), len(unseen))
            unseen_before = len(unseen)
            for logged in batch:
                if logged.topic in unseen:
                    unseen.remove(logged.topic)
                    yield logged
            if len(unseen) == unseen_before:
                return

    def first(self, topic: str) -> Any:
        """The topic's first readable message, or None."""
        return next((logged.message for logged in self.messages(topic)), None)

    def _records(self, topics: set[str]) -> Iterator[Record]:
        for split in self._splits:
            if not topics.isdisjoint(split.types):
                yield from split.records(topics)

    def _deserialised(self, record: Record) -> Iterator[Logged]:
        """Yield the message, or report it as lost and yield nothing."""
        try:
            message = _deserialise(record, self._is_ros1)
        except Exception:  # damage surfaces as the error of whichever decoder meets it
            self._note_loss(record.topic, "has damaged messages, which were skipped")
        else:
            yield Logged(record.topic, record.logged_ns, message)

    def _was_left_open(self, path: Path) -> bool:
        """A recorder ends by writing a ROS 1 file's index, or a ROS 2 folder's metadata."""
        if self._is_ros1:
            return any(isinstance(split, ScannedSplit) for split in self._splits)
        return path.is_dir() and not (path / METADATA_NAME).exists()

    def _note_loss(self, subject: str, predicate: str) -> None:
        """Each loss is noted once, though several passes may meet it. Until the bag is open, they are held back."""
        loss = f"{subject} {predicate}"[:MAX_LOSS_CHARACTERS]
        if loss in self._losses or len(self._losses) > MAX_LISTED_LOSSES:
            return
        if len(self._losses) == MAX_LISTED_LOSSES:
            loss = "more is damaged or missing than is listed here"
        self._losses.append(loss)
        if self._is_open:
            self._report.note(loss, partial=True)


@contextmanager
def open_log(path: Path, report: Report) -> Iterator[Log]:
    """Losses are noted in `report` as they are found: some on opening, and others while messages are read."""
    try:
        with ExitStack() as stack:
            yield Log(path, report, stack)
    except EgoForecastError:
        raise
    except Exception as error:
        raise EgoForecastError(f"cannot read the bag {path}: {error}") from error


def _deserialise(record: Record, ros1: bool) -> Any:
    if ros1:
        return ros1_store().deserialize_ros1(record.data, record.type_name)
    # Only metadata.yaml says that each message is compressed, and a bare file has none.
    data = decompress("zstd", record.data) if record.data.startswith(ZSTD_START) else record.data
    return STORE.deserialize_cdr(data, record.type_name)
