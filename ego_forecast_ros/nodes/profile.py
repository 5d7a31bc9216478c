"""The wearer's profile file. Reading and writing are slow, so they happen while the steps go on."""

import threading
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.trajectories.forecaster import TrajectoryForecaster

SAVE_PERIOD_S = 120.0  # the most learning that a killed node loses


class WearerProfile:
    """The file is loaded at the start, or else created, and saved now and then. `path` is empty if there is none."""

    def __init__(self, trajectories: TrajectoryForecaster, stepping: threading.Lock, path: str) -> None:
        self._trajectories = trajectories
        self._stepping = stepping
        self._saving = threading.Lock()
        self._path = path
        if path and Path(path).expanduser().exists():
            self.load()
        elif path:
            self.save()  # a path that cannot be written is better found now than at the end

    def load(self) -> None:
        adapter = self._trajectories.read_profile(self._required_path())
        with self._stepping:
            self._trajectories.use_profile(adapter)

    def save(self) -> None:
        path = self._required_path()
        with self._saving:  # so that an older copy is never written over a newer one
            with self._stepping:
                profile = self._trajectories.copy_profile()
            profile.write(path)

    def reset(self) -> None:
        with self._stepping:
            self._trajectories.reset_profile()

    def save_if_kept(self) -> None:
        if self._path:
            self.save()

    def _required_path(self) -> str:
        if not self._path:
            raise EgoForecastError("there is no file to use; start the node with profile:=FILE.npz")
        return self._path
