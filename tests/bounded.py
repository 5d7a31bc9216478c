"""For tests that feed bad files to a parser: it must give a result or a short refusal, in little memory."""

import io
import tracemalloc
import zipfile

import numpy as np
from hypothesis import strategies as st

from ego_forecast_ros import EgoForecastError

MAX_MESSAGE_LENGTH = 400  # besides the path


def refusal(read, path, max_bytes=8 << 20):
    """Return the message with which `read` refuses a file, or None if it accepts it."""
    message = None
    tracemalloc.start()
    try:
        read(path)
    except EgoForecastError as error:
        message = str(error)
    finally:
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < max_bytes
    assert len((message or "").replace(str(path), "")) < MAX_MESSAGE_LENGTH
    return message


@st.composite
def mutated(draw, data, pieces=None):
    """`data` with a few stretches overwritten, inserted or deleted."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        piece = draw(st.binary(max_size=4) if pieces is None else pieces)
        length = draw(st.just(len(piece)) | st.integers(0, 20))
        data[start : start + length] = piece
    return bytes(data)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_header(shape, dtype="<f8"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz_bytes(members, compression=zipfile.ZIP_DEFLATED):
    """An archive with valid checksums. Each member is an array, or the bytes of an .npy file."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, member in members.items():
            data = member if isinstance(member, bytes) else npy_bytes(member)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data, compression)
    return file.getvalue()
