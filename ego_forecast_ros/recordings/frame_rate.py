"""The rate of a folder whose images are named by their index."""

from ego_forecast_ros.errors import EgoForecastError

DEFAULT_FPS = 30
MIN_FPS = 0.01
MAX_FPS = 240  # any faster, and neighbouring frames would be within the tolerance for pairing
UNUSED_FPS_NOTE = "--fps is not used, because the recording has its own times"


def check_fps(fps: float) -> None:
    if not MIN_FPS <= fps <= MAX_FPS:
        raise EgoForecastError(f"fps is {fps:g}; it must be from {MIN_FPS:g} to {MAX_FPS:g}")
