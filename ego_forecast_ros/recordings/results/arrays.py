"""Write results to an .npz, one row per frame, without holding them in memory."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ego_forecast_ros.images.sampling import to_bytes
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.support.timing import MASK_HORIZONS_S, OFFSETS_S
from ego_forecast_ros.workspace.body import BodyPart
from ego_forecast_ros.workspace.body_tracker import RADII_M

FORMAT_VERSION = 1
CONSTANTS = {
    "format_version": np.array(FORMAT_VERSION),
    "offsets_s": OFFSETS_S,
    "body_radii_m": RADII_M,
    "mask_offsets_s": np.array(MASK_HORIZONS_S),
}


class ArrayFile:
    """Each array's rows go to a temporary file, and `close` copies those into the archive."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._row_count = 0
        self._first_row: dict[str, np.ndarray] = {}  # gives each array's type and shape
        self._spools: dict[str, IO[bytes]] = {}
        self._open_spools = ExitStack()

    def add(self, result: Tracking) -> None:
        row = _row(result)
        if not self._first_row:
            self._first_row = row
            for name in row:
                self._spools[name] = self._open_spools.enter_context(TemporaryFile(dir=self._path.parent))  # noqa: SIM115
        for name, value in row.items():
            self._spools[name].write(value.tobytes())
        self._row_count += 1

    def close(self) -> None:
        with self._open_spools:
            if self._row_count:
                self._write_archive()

    def _write_archive(self) -> None:
        with ZipFile(self._path, "x", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, value in CONSTANTS.items():
                with archive.open(f"{name}.npy", "w") as entry:
                    np.save(entry, value)
            for name, spool in self._spools.items():
                first = self._first_row[name]
                header = {"descr": first.dtype.str, "fortran_order": False, "shape": (self._row_count, *first.shape)}
                spool.seek(0)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array_header_1_0(entry, header)
                    shutil.copyfileobj(spool, entry)


def _row(result: Tracking) -> dict[str, np.ndarray]:
    floats = {
        "palms_px": result.palms_px,
        "palms_camera_m": result.palms_camera_m,
        "palms_m": result.palms_m,
        "future_palms_px": result.future_palms_px,
        "world_T_camera": np.full((4, 4), np.nan) if result.world_T_camera is None else result.world_T_camera,
        "positions_m": result.trajectories.positions_m,
        "covariances_m2": result.trajectories.covariances_m2,
        "body_ends_m": result.body.ends_m if result.body else np.full((len(BodyPart), 2, 3), np.nan),
    }
    return {
        "stamp_ns": np.array(result.stamp_ns, np.int64),
        "states": np.array(result.trajectories.states, np.uint8),
        **{name: value.astype(np.float32) for name, value in floats.items()},
        **(_masks(result) if isinstance(result, Result) else {}),
    }


def _masks(result: Result) -> dict[str, np.ndarray]:
    return {
        "current_masks": to_bytes(result.roll.inverse.turn_maps(result.mask_inputs.hands.probabilities)),
        "future_masks": to_bytes(np.nan_to_num(result.future_masks)),
        "future_masks_known": ~np.isnan(result.future_masks[:, 0, 0, 0]),
    }
