"""Read an MCAP file, by its index or front to back, verifying every checksum that it carries."""

import heapq
import os
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from itertools import count
from typing import IO, Any

from mcap.records import Channel, Chunk, ChunkIndex, DataEnd, McapRecord, Message, Schema, Statistics
from mcap.stream_reader import CRCValidationError, StreamReader, breakup_chunk

from ego_forecast_ros.recordings.bags.records import ExactReader, FileChecksumError, Record, decompress
from ego_forecast_ros.support.timing import NS_PER_S

MAGIC = b"\x89MCAP0\r\n"
CRC = struct.Struct("<I")
# The end of a file: the footer's opcode and length, two offsets and the summary's CRC, then the magic.
FOOTER = struct.Struct("<9xQ8xI8s")


class IndexedMcap:
    """A damaged chunk is skipped, and `on_damage` is told. Raises if the index cannot be used."""

    def __init__(self, file: IO[bytes], on_damage: Callable[[str], None]) -> None:
        self._file = file
        self._on_damage = on_damage
        summary_start, summary = self._read_summary()
        self._channels = _Channels()
        for record in summary:
            self._channels.learn(record)

        chunks = [record for record in summary if isinstance(record, ChunkIndex)]
        (statistics,) = [record for record in summary if isinstance(record, Statistics)]
        self._chunks = sorted(chunks, key=lambda chunk: chunk.message_start_time)
        used_ids = {channel_id for chunk in chunks for channel_id in chunk.message_index_offsets}
        if not used_ids or len(chunks) != statistics.chunk_count:
            raise ValueError("its index is incomplete")
        if self._data_section_crc(summary_start) and not self._read_chunk(chunks[0]).uncompressed_crc:
            raise ValueError("its only checksum covers the whole file, which must be read front to back")
        self.types = dict(self._channels.by_id[channel_id] for channel_id in sorted(used_ids))

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield in the order of logging. Chunks may overlap in time, so their messages are merged on a heap."""
        wanted_ids = {channel_id for channel_id, (topic, _) in self._channels.by_id.items() if topic in topics}
        heap: list[tuple[int, int, Message]] = []
        tie_breaker = count()
        for chunk in self._chunks:
            if wanted_ids.isdisjoint(chunk.message_index_offsets):
                continue
            while heap and heap[0][0] <= chunk.message_start_time:
                yield self._pop(heap)
            for message in self._intact_messages(chunk):
                if message.channel_id in wanted_ids:
                    heapq.heappush(heap, (message.log_time, next(tie_breaker), message))
        while heap:
            yield self._pop(heap)

    def _pop(self, heap: list[tuple[int, int, Message]]) -> Record:
        _, _, message = heapq.heappop(heap)
        return self._channels.record(message)

    def _read_summary(self) -> tuple[int, list[McapRecord]]:
        self._file.seek(-FOOTER.size, os.SEEK_END)
        summary_start, summary_crc, magic = FOOTER.unpack(self._file.read())
        if magic != MAGIC or not summary_start:
            raise ValueError("it has no index")
        self._file.seek(summary_start)
        reader = ExactReader(self._file)
        tail = reader.read(reader.remaining)
        if summary_crc and zlib.crc32(tail[: -CRC.size - len(MAGIC)]) != summary_crc:
            raise ValueError("its index is damaged")
        return summary_start, list(_parse(BytesIO(tail), skip_magic=True))

    def _data_section_crc(self, summary_start: int) -> int:
        """It is the last field before the summary. Zero means none."""
        self._file.seek(summary_start - CRC.size)
        return CRC.unpack(self._file.read(CRC.size))[0]

    def _read_chunk(self, index: ChunkIndex) -> Chunk:
        self._file.seek(index.chunk_start_offset)
        chunk = next(_parse(self._file, skip_magic=True))
        if not isinstance(chunk, Chunk) or chunk.uncompressed_size != index.uncompressed_size:
            raise ValueError("a chunk does not match the index")
        return chunk

    def _intact_messages(self, index: ChunkIndex) -> list[Message]:
        try:
            return [record for record in _unpack(self._read_chunk(index)) if isinstance(record, Message)]
        except Exception as error:  # damage surfaces as the error of whichever decoder meets it
            origin_ns = self._chunks[0].message_start_time
            start_s = (index.message_start_time - origin_ns) / NS_PER_S
            end_s = (index.message_end_time - origin_ns) / NS_PER_S
            self._on_damage(f"is damaged from {start_s:.2f} to {end_s:.2f} s; those messages are lost ({error})")
            return []


def scan_mcap(file: IO[bytes]) -> Iterator[Record]:
    """Yield the messages in the order of the file, and raise at the first damage."""
    channels = _Channels()
    all_verified = True  # every message so far was covered by its chunk's CRC
    try:
        for outer in _parse(file, validate_crcs=True):
            if isinstance(outer, DataEnd):
                return
            has_crc = isinstance(outer, Chunk) and outer.uncompressed_crc != 0
            for record in _unpack(outer) if isinstance(outer, Chunk) else [outer]:
                channels.learn(record)
                if isinstance(record, Message):
                    all_verified &= has_crc
                    yield channels.record(record)
    except CRCValidationError as error:
        if isinstance(error.record, DataEnd) and not all_verified:
            raise FileChecksumError(str(error)) from error
        raise


class _Channels:
    """The topic and message type of each channel."""

    def __init__(self) -> None:
        self.by_id: dict[int, tuple[str, str]] = {}
        self._type_names: dict[int, str] = {}

    def learn(self, record: McapRecord) -> None:
        if isinstance(record, Schema):
            self._type_names[record.id] = record.name
        elif isinstance(record, Channel):
            self.by_id[record.id] = record.topic, self._type_names.get(record.schema_id, "")

    def record(self, message: Message) -> Record:
        topic, type_name = self.by_id[message.channel_id]
        return Record(topic, type_name, message.log_time, message.data)


def _parse(file: IO[bytes], **options: bool) -> Iterator[McapRecord]:
    reader: Any = ExactReader(file)
    return StreamReader(reader, emit_chunks=True, **options).records


def _unpack(chunk: Chunk) -> Iterable[McapRecord]:
    # The library would decompress without a bound on the size.
    data = decompress(chunk.compression, chunk.data, chunk.uncompressed_size)
    if len(data) != chunk.uncompressed_size:
        raise ValueError("a chunk is not of its declared size")
    return breakup_chunk(replace(chunk, compression="", data=data), validate_crc=True)
