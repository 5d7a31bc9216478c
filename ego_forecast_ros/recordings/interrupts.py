"""Ctrl-C, and the signals that mean the same: SIGTERM from `kill` or a scheduler, and SIGHUP from a closed terminal."""

import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Shells and `timeout` signal both a process and its group, so signals this close together are one request.
REPEAT_WINDOW_S = 1.0
STDERR_DESCRIPTOR = 2
STOPPING_MESSAGE = b"stopping, and saving the finished frames; another Ctrl-C discards them\n"

# Shared with the workers. It has no lock, which a killed worker could leave held.
_stop_flag: Any = SimpleNamespace(value=False)


def interrupted() -> bool:
    """Whether the user has asked the work to stop."""
    return bool(_stop_flag.value)


def stop_flag() -> Any:
    """What a worker process passes to `follow_stop_flag`. It is valid within `stopping_gracefully`."""
    return _stop_flag


@contextmanager
def termination_as_ctrl_c() -> Iterator[None]:
    """Pass SIGTERM and SIGHUP on to whichever handler Ctrl-C has at the time."""
    last_s = -math.inf

    def forward(*_: object) -> None:
        nonlocal last_s
        if time.monotonic() - last_s <= REPEAT_WINDOW_S:
            return
        last_s = time.monotonic()
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under `nohup`
                stack.enter_context(_handling(number, forward))
        yield


@contextmanager
def stopping_gracefully(is_normal_end: bool = False) -> Iterator[None]:
    """The first Ctrl-C only sets `interrupted`, and a second raises at once.

    The first becomes a KeyboardInterrupt at the end, unless it `is_normal_end`, as for a live camera.
    """
    from multiprocessing import RawValue

    global _stop_flag
    _stop_flag = RawValue("b", False)
    first_s = None

    def on_ctrl_c(*_: object) -> None:
        nonlocal first_s
        _stop_flag.value = True
        if first_s is None:
            first_s = time.monotonic()
            with suppress(OSError):  # the terminal may have closed
                os.write(STDERR_DESCRIPTOR, STOPPING_MESSAGE)  # `print` is not safe in a signal handler
        elif time.monotonic() - first_s > REPEAT_WINDOW_S:
            raise KeyboardInterrupt

    try:
        with _handling(signal.SIGINT, on_ctrl_c):
            yield
        if interrupted() and not is_normal_end:
            raise KeyboardInterrupt
    finally:
        _stop_flag = SimpleNamespace(value=False)


@contextmanager
def signals_held() -> Iterator[None]:
    """A process started meanwhile inherits the blocked signals, and so cannot be interrupted while it imports."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def follow_stop_flag(flag: Any) -> None:
    """In a worker: share the parent's flag, and set it on any stop signal."""
    global _stop_flag
    _stop_flag = flag

    def request_stop(*_: object) -> None:
        flag.value = True

    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, request_stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


@contextmanager
def _handling(number: int, handler: Any) -> Iterator[None]:
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
