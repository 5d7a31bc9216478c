"""Read pickles that hold only plain values and NumPy arrays, without running anything that they name."""

import codecs
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError

# The functions that NumPy's pickles call. Their modules are private, so each is found through the pickle protocol.
_NUMPY_FUNCTIONS: dict[tuple[str, str], Any] = {
    ("multiarray", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
}
ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],  # how protocol 2 stores bytes
    **{
        (f"{package}.{module}", name): function
        for package in ("numpy.core", "numpy._core")  # as NumPy 1 and NumPy 2 name it
        for (module, name), function in _NUMPY_FUNCTIONS.items()
    },
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}; only plain values and NumPy arrays are read")
        return ALLOWED[module, name]


def read_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _Unpickler(file, encoding="latin1").load()  # latin1 reads Python 2's arrays
    except Exception as error:  # pickle documents no bound on what bad data raises
        raise EgoForecastError(f"cannot read {path}: {error}") from error
