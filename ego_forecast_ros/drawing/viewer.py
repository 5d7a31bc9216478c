"""Show the overlay in a browser. Only this machine can connect, and only by a secret path."""

import logging
import os
import secrets
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import cv2
import numpy as np

PAGE = (
    b'<!doctype html><title>ego_forecast</title><body style="margin:0;background:#111">'
    b'<img src="stream" alt="The stream has ended." style="width:100vw;height:100vh;object-fit:contain;color:#ccc">'
)
SECRET_BYTES = 12
SHUTDOWN_POLL_S = 0.1
log = logging.getLogger(__name__)


class Viewer:
    """Serves the latest picture as an MJPEG stream. A slow browser skips pictures."""

    def __init__(self) -> None:
        self._latest = _LatestPicture()
        secret_path = f"/{secrets.token_urlsafe(SECRET_BYTES)}/"
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, secret_path, self._latest))
        threading.Thread(target=self._server.serve_forever, args=(SHUTDOWN_POLL_S,), daemon=True).start()
        self.address = f"http://127.0.0.1:{self._server.server_port}{secret_path}"
        log.info("watch at %s", self.address)
        # Without a display, a text browser would take over the terminal.
        if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            threading.Thread(target=webbrowser.open, args=(self.address,), daemon=True).start()

    def show(self, rgb: np.ndarray) -> None:
        self._latest.put(rgb)

    def close(self) -> None:
        self._latest.close()
        self._server.shutdown()
        self._server.server_close()


class _LatestPicture:
    """Hands the newest picture to any number of threads."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._rgb: np.ndarray | None = None
        self._closed = False

    def put(self, rgb: np.ndarray) -> None:
        with self._changed:
            self._rgb = rgb
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def wait_for_new(self, previous: np.ndarray | None) -> np.ndarray | None:
        """Return a picture other than `previous`, or None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._rgb is not previous)
            return None if self._closed else self._rgb


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, secret_path: str, latest: _LatestPicture, *request: Any) -> None:
        self._secret_path = secret_path
        self._latest = latest
        super().__init__(*request)  # handles the request, so it comes last

    def do_GET(self) -> None:
        with suppress(ConnectionError):  # the browser may leave at any time
            if self.path == self._secret_path:
                self._send_headers("text/html")
                self.wfile.write(PAGE)
            elif self.path == f"{self._secret_path}stream":
                self._send_headers("multipart/x-mixed-replace; boundary=next")
                self._send_stream()
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: object) -> None:
        """Do not log requests."""

    def _send_headers(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _send_stream(self) -> None:
        self.wfile.write(b"--next\r\n")
        rgb = self._latest.wait_for_new(None)
        while rgb is not None:
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
            self.wfile.write(b"Content-Type: image/jpeg\r\n\r\n" + jpeg.tobytes() + b"\r\n--next\r\n")
            rgb = self._latest.wait_for_new(rgb)
