"""Read pickles that hold only plain values and NumPy arrays, without running anything that they name."""

import codecs
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError

# NumPy 1 and 2 pickle these under different module names; asking an array finds this version's.
_NUMPY: dict[tuple[str, str], Any] = {
    ("multiarray", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
}
ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],  # how protocol 2 stores bytes
    **{(f"numpy.{core}.{module}", name): f for (module, name), f in _NUMPY.items() for core in ("core", "_core")},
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
