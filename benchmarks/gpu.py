"""Time a step with the `realtime` presets, and with both `paper` presets. Usage: gpu.py [DEVICE [FRAMES]]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ego_forecast_ros.bench import bench
from ego_forecast_ros.jobs import Job

from paper_models import write_paper_models

if __name__ == "__main__":
    device, frames = sys.argv[1] if sys.argv[1:] else "cuda", int(sys.argv[2]) if sys.argv[2:] else 200
    with TemporaryDirectory() as folder:
        for models in (None, write_paper_models(Path(folder))):
            print(*bench(Job(None, device=device, models=models), (640, 480), frames), "", sep="\n", flush=True)
