"""Palm error in the robot's frame over five minutes, with the marker there for 1.25 s of every 6.25 s."""

from dataclasses import replace

import numpy as np

from ego_forecast_ros import Forecaster
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.timing import STEP_HZ, STEP_NS

LAP_FRAMES = 157  # one lap of `trials.travelling`, rendered once with the sheet and once without
MINUTES = 5
PERIOD_S = 6.25
PRESENT_S = 1.25


def render_lap(scene):
    return [scene.render(index, trials.travelling(index / STEP_HZ)) for index in range(LAP_FRAMES)]


def main():
    bare = render_lap(Scene(21))
    marked = render_lap(trials.with_marker(Scene(21), trials.MARKER))
    forecaster = Forecaster(marker=trials.MARKER)
    errors_m = []
    faulty = []
    for index in range(MINUTES * 60 * STEP_HZ):
        lap = marked if index / STEP_HZ % PERIOD_S < PRESENT_S else bare
        frame, truth = lap[index % LAP_FRAMES]
        result = forecaster.track(replace(frame, stamp_ns=index * STEP_NS))
        errors_m.append(np.linalg.norm(result.palms_m - truth.palms_m, axis=1))
        faulty.append(bool(result.faults))
    medians_m = np.nanmedian(np.reshape(errors_m, (MINUTES, -1)), axis=1)
    print("median by minute, cm:", (100 * medians_m).round(2))
    print(f"95% under {100 * np.nanquantile(errors_m, 0.95):.2f} cm; {np.isnan(errors_m).mean():.1%} missing")
    print(f"{np.mean(faulty):.1%} of the frames have a fault")


if __name__ == "__main__":
    configure_process()
    main()
