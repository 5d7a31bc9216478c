"""Show the overlay in a browser. Only this machine can connect, and only by a secret path."""

import logging
import os
import secrets
import threading
import webbrowser
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

PAGE = (
    b'<!doctype html><title>ego_forecast</title><body style="margin:0;background:#111">'
    b'<img src="stream" alt="The stream has ended." style="width:100vw;height:100vh;object-fit:contain;color:#ccc">'
)
log = logging.getLogger(__name__)


class Viewer:
    def __init__(self) -> None:
        self._changed, self._closed = threading.Condition(), False
        self._rgb: np.ndarray | None = None
        viewer, folder = self, f"/{secrets.token_urlsafe(12)}/"

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path not in (folder, folder + "stream"):
                    self.send_error(404)
                    return
                self.send_response(200)
                page = self.path == folder
                self.send_header("Content-Type", "text/html" if page else "multipart/x-mixed-replace; boundary=next")
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(PAGE if page else b"--next\r\n")
                    shown = None
                    while not page and (shown := viewer._after(shown)) is not None:
                        jpeg = cv2.imencode(".jpg", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR))[1].tobytes()
                        self.wfile.write(b"Content-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n--next\r\n")

            def log_message(self, format: str, *args: object) -> None:
                """Requests are not news."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        self.address = f"http://127.0.0.1:{self._server.server_port}{folder}"
        log.info("watch at %s", self.address)
        if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):  # a text browser would take the terminal
            threading.Thread(target=webbrowser.open, args=(self.address,), daemon=True).start()

    def show(self, rgb: np.ndarray) -> None:
        with self._changed:
            self._rgb = rgb
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def _after(self, shown: np.ndarray | None) -> np.ndarray | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._rgb is not shown)
            return None if self._closed else self._rgb
