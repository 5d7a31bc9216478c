import errno
import os
import stat
import subprocess
import sys

import pytest

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.files import remove_abandoned, replacing

from helpers import call

PRELUDE = """
import sys
from pathlib import Path
from ego_forecast_ros.support.files import replacing
path = Path(sys.argv[1])
"""


def write(path, content):
    with replacing(path) as file:
        file.write(content)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    return path


def assert_untouched(old):
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_two_processes_that_write_one_path_both_succeed_and_never_mix(old):
    program = f"""{PRELUDE}
with replacing(path) as file:
    for _ in range(2):
        file.write(sys.argv[2].encode())
        file.flush()
        print(flush=True)
        input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = {text: subprocess.Popen([sys.executable, "-c", program, old, text], **pipes) for text in ("long", "b")}
    for writer in writers.values():
        writer.stdout.readline()
    assert old.read_bytes() == b"old"
    for text, writer in writers.items():
        writer.communicate(b"\n\n", timeout=60)
        assert writer.returncode == 0
        assert old.read_text() == 2 * text
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("size", [2_000, 200_000], ids=["when flushing", "when writing"])
def test_a_write_that_finds_no_room_names_the_file_and_keeps_the_old_one(old, size):
    program = f"""{PRELUDE}
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    with replacing(path) as file:
        file.write(bytes({size}))
except OSError as error:
    print(error.errno, error.filename)
"""
    assert call(sys.executable, "-c", program, old).strip() == f"{errno.EFBIG} {old}"
    assert_untouched(old)


def test_a_full_disk_that_shows_only_when_syncing_keeps_the_old_file(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        write(old, b"new")
    assert_untouched(old)


def test_what_a_killed_writer_left_is_removed_and_what_a_live_one_writes_is_not(old):
    program = f"""{PRELUDE}
import os
with replacing(path):
    os._exit(0)
"""
    call(sys.executable, "-c", program, old)
    assert len(list(old.parent.iterdir())) == 2
    with replacing(old) as file:
        remove_abandoned(old.parent)
        file.write(b"old")
    assert_untouched(old)


def test_an_interrupt_keeps_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert_untouched(old)


def test_a_new_file_gets_the_usual_permissions_and_an_old_one_keeps_its_own(old):
    new = old.parent / "folder" / ("n" * 255)
    write(new, b"new")
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o600)
    write(old, b"new")
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


@pytest.mark.parametrize("target", ["file", "not there yet"])
def test_a_link_is_followed(old, target):
    link = old.with_name("link")
    link.symlink_to(target)
    write(link, b"new")
    assert link.is_symlink()
    assert old.with_name(target).read_bytes() == b"new"


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path)])
def test_only_a_regular_file_is_replaced(tmp_path, make):
    make(tmp_path / "special")
    with pytest.raises(EgoForecastError, match="not a regular file"):
        write(tmp_path / "special", b"new")
