"""Sliding windows, sampled by time, so that any camera rate gives the same horizons."""

from typing import Any

import numpy as np

from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ, is_contiguous

JITTER_NS = 2_000_000
MIN_SPACING_NS = 8_000_000  # rows closer than this are thinned, so that no rate makes a window grow


def resample(stamps_ns: np.ndarray, rows: np.ndarray, wanted_ns: np.ndarray) -> np.ndarray:
    """Interpolate rows in time, holding the first and last. Beside a NaN, the nearer row is taken as it is."""
    position = np.interp(wanted_ns - stamps_ns[0], stamps_ns - stamps_ns[0], np.arange(len(stamps_ns)))
    nearer = position.round().astype(int)
    offset = position - nearer
    base = rows[nearer]
    change = rows[nearer + np.sign(offset).astype(int)] - base
    change[np.isnan(change)] = 0
    return base + change * abs(offset).astype(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1))


def true_runs(flags: np.ndarray) -> list[range]:
    """The runs of consecutive true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(map(range, edges[::2], edges[1::2]))


def fill_gaps(rows: np.ndarray) -> np.ndarray:
    """Replace rows that hold a NaN by interpolating between the others, holding the first and last."""
    known = np.flatnonzero(~np.isnan(rows).reshape(len(rows), -1).any(1))
    return resample(known, rows[known], np.arange(len(rows)))


class Window:
    """Keeps just enough rows to sample at `ages_steps` (thirtieths of a second, oldest first) before the newest."""

    def __init__(self, ages_steps: np.ndarray) -> None:
        self._ages_ns = (ages_steps * (NS_PER_S / STEP_HZ)).astype(np.int64)
        self._stamps_ns, self._rows, self._count = np.zeros(0, np.int64), np.zeros(0), 0

    @property
    def stamps_ns(self) -> np.ndarray:
        return self._stamps_ns[: self._count]

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._count]

    def clear(self) -> None:
        self._count = 0

    def push(self, stamp_ns: int, row: np.ndarray) -> None:
        """Copy a row in. A gap or a step back in time empties the window first."""
        if self._count and not is_contiguous(int(self.stamps_ns[-1]), stamp_ns):
            self.clear()
        if self._count > 1 and stamp_ns - self._stamps_ns[self._count - 2] < MIN_SPACING_NS:
            self._count -= 1
        if self._count == len(self._rows):
            first = max(int(np.searchsorted(self.stamps_ns, stamp_ns - self._ages_ns[0])) - 1, 0)
            stamps_ns, rows = self.stamps_ns[first:], self.rows[first:].reshape(-1, *row.shape)
            self._count, capacity = len(rows), 2 * len(rows) + 8
            self._stamps_ns, self._rows = np.empty(capacity, np.int64), np.empty((capacity, *row.shape), row.dtype)
            self.stamps_ns[:], self.rows[:] = stamps_ns, rows
        self._stamps_ns[self._count], self._rows[self._count] = stamp_ns, row
        self._count += 1

    def sample(self) -> np.ndarray:
        """Return one row per age. Times before the first row give NaN."""
        wanted_ns = self.stamps_ns[-1] - self._ages_ns
        rows = resample(self.stamps_ns, self.rows, wanted_ns)
        rows[wanted_ns < self.stamps_ns[0] - JITTER_NS] = np.nan
        return rows


class RingBuffer(Window):
    """A window of references, for things that are large or on a GPU."""

    def add(self, stamp_ns: int, item: Any) -> list[Any]:
        """Return the item nearest to each age."""
        row = np.empty(1, object)
        row[0] = item
        self.push(stamp_ns, row)
        return list(self.rows[abs(self.stamps_ns - (stamp_ns - self._ages_ns)[:, None]).argmin(1), 0])
