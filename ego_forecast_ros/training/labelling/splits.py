"""Which parts of a labelled set validate."""

from collections.abc import Sequence

VALIDATION_EVERY = 5


def held_out(recordings: Sequence[str | None]) -> list[bool]:
    """Given each item's recording, say whether the item validates.

    Whole recordings are held out, because parts of one share their scene. Only a single recording is divided.
    """
    distinct = list(dict.fromkeys(recordings))
    if len(distinct) == 1:
        return _every_fifth(len(recordings))
    validates = dict(zip(distinct, _every_fifth(len(distinct)), strict=True))
    return [validates[recording] for recording in recordings]


def _every_fifth(count: int) -> list[bool]:
    """One in five, or the last if there are fewer. A single one trains."""
    period = max(min(VALIDATION_EVERY, count), 2)
    return [number % period == 0 for number in range(1, count + 1)]
