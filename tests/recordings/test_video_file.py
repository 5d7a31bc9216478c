import base64
import re
import shutil
import subprocess
from contextlib import closing

import numpy as np

from ego_forecast_ros.recordings.results.video import VIEWING_CRF, VideoFile

from helpers import stamp, unavailable

PAGE = """<video autoplay muted src="data:video/mp4;base64,%s"></video><canvas></canvas><script>
const video = document.querySelector("video"), canvas = document.querySelector("canvas").getContext("2d");
video.onerror = () => console.log("verdict: refused");
video.onended = () => {
  canvas.drawImage(video, 0, 0);
  console.log(`verdict: ${video.duration} ${canvas.getImageData(9, 9, 1, 1).data.join(" ")}`);
}</script>"""


def test_a_browser_plays_it_to_the_end_with_its_true_length_and_colours(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("chromium is not installed")
    colour = (200, 60, 30)
    with closing(VideoFile(tmp_path / "a.mp4", VIEWING_CRF)) as video:
        for index in range(0, 31, 3):
            video.add(stamp(index), np.full((721, 1281, 3), colour, np.uint8))
    page = tmp_path / "page.html"
    page.write_text(PAGE % base64.b64encode(video.path.read_bytes()).decode())
    offline = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}", *offline]
    command = ["timeout", "120", browser, *options, "--enable-logging=stderr", page.as_uri()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        verdict = next(filter(None, map(re.compile('verdict: ([^"]*)').search, process.stderr)))
        process.terminate()
    duration_s, *rgb, _ = map(float, verdict[1].split())
    assert 1 <= duration_s < 1.11
    np.testing.assert_allclose(rgb, colour, atol=5)
