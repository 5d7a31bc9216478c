"""Write results to an .npz, one row per frame, without holding them in memory."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ego_forecast_ros.images.sampling import to_bytes
from ego_forecast_ros.result import Result
from ego_forecast_ros.support.timing import MASK_HORIZONS_S, OFFSETS_S
from ego_forecast_ros.workspace.body import BodyPart
from ego_forecast_ros.workspace.body_tracker import RADII_M

FORMAT_VERSION = 1


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, 0
        self._spools: dict[str, IO[bytes]] = {}
        self._examples: dict[str, np.ndarray] = {}
        self._open = ExitStack()

    def add(self, result: Result) -> None:
        row = _row(result)
        if not self._examples:
            self._spools = {name: self._open.enter_context(TemporaryFile(dir=self.path.parent)) for name in row}  # noqa: SIM115
            self._examples = row
        for name, value in row.items():
            self._spools[name].write(value.tobytes())
        self.rows += 1

    def close(self) -> None:
        if not self.rows:
            return
        constants = {
            "format_version": np.array(FORMAT_VERSION),
            "offsets_s": OFFSETS_S,
            "body_radii_m": RADII_M,
            "mask_offsets_s": np.array(MASK_HORIZONS_S),
        }
        with self._open, ZipFile(self.path, "x", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, value in constants.items():
                with archive.open(f"{name}.npy", "w") as entry:
                    np.save(entry, value)
            for name, spool in self._spools.items():
                example = self._examples[name]
                spool.seek(0)
                header = {"descr": example.dtype.str, "fortran_order": False, "shape": (self.rows, *example.shape)}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array_header_1_0(entry, header)
                    shutil.copyfileobj(spool, entry)


def _row(result: Result) -> dict[str, np.ndarray]:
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
        "current_masks": to_bytes(result.mask_inputs.hands.probabilities),
        "future_masks": to_bytes(np.nan_to_num(result.future_masks)),
        "future_masks_known": ~np.isnan(result.future_masks[:, 0, 0, 0]),
    }
