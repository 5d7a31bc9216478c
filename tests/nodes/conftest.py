import pytest

from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene

from ros_support import write_zones


@pytest.fixture(scope="session")
def still():
    """One frame with both hands at rest."""
    return Scene(4).render(0, trials.RESTING)[0]


@pytest.fixture
def far_zone(tmp_path):
    """A zones file whose one zone is out of reach, and so reads clear while all is well."""
    return write_zones(tmp_path / "zones.yaml", "ego_odom", shelf=[5, 5, 0])
