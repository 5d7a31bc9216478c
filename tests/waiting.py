"""Wait for something that another process does."""

import time

TIMEOUT_S = 120


def wait_until(condition):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return value
