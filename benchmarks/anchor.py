"""Palm error in the robot's frame over five minutes, with the marker there for 1.25 s of every 6.25 s."""

from dataclasses import replace

import numpy as np

from ego_forecast_ros import Forecaster
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.timing import STEP_HZ, STEP_NS

LAP_FRAMES, MINUTES = 157, 5  # one lap of `trials.travelling`, rendered once with the sheet and once without

if __name__ == "__main__":
    configure_process()
    scenes = Scene(21), trials.with_marker(Scene(21), trials.MARKER)
    laps = [[scene.render(n, trials.travelling(n / STEP_HZ)) for n in range(LAP_FRAMES)] for scene in scenes]
    forecaster, errors_m = Forecaster(marker=trials.MARKER), []
    for index in range(MINUTES * 60 * STEP_HZ):
        frame, truth = laps[index / STEP_HZ % 6.25 < 1.25][index % LAP_FRAMES]
        palms_m = forecaster.track(replace(frame, stamp_ns=index * STEP_NS)).palms_m
        errors_m.append(np.linalg.norm(palms_m - truth.palms_m, axis=1))
    print("median by minute, cm:", (100 * np.nanmedian(np.reshape(errors_m, (MINUTES, -1)), 1)).round(2))
    print(f"95% under {100 * np.nanquantile(errors_m, 0.95):.2f} cm; {np.isnan(errors_m).mean():.1%} missing")
