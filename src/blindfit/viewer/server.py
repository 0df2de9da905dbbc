"""The viewer's server. It listens on loopback only, and serves no files: just its catalogue."""

import json
import re
import secrets
import threading
import traceback
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from blindfit.runtime.errors import InputError
from blindfit.viewer.catalogue import Catalogue
from blindfit.viewer.page import render_page
from blindfit.viewer.payload import pack_scene

HOST = "127.0.0.1"
_LOCAL_NAME = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_TEXT = "text/plain; charset=utf-8"

Reply = tuple[HTTPStatus, str, bytes]


class Server(ThreadingHTTPServer):
    """Its `url` holds a secret, since everyone on a shared computer can reach its loopback."""

    def __init__(self, catalogue: Catalogue, port: int = 0, first: int = 0) -> None:
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise InputError(
                f"port {port} cannot be used ({error.strerror}). Choose another with --port."
            ) from error
        self._catalogue, self._first, self._secret = catalogue, first, secrets.token_hex(12)
        self._reading = threading.Lock()
        self.url = f"http://{HOST}:{self.server_port}/{self._secret}/"

    def answer(self, host: str, path: str) -> Reply:
        secret, _, route = path.partition("?")[0].removeprefix("/").partition("/")
        knows_secret = secrets.compare_digest(secret.encode(), self._secret.encode())
        if not (knows_secret and _LOCAL_NAME.fullmatch(host)):
            return HTTPStatus.FORBIDDEN, _TEXT, b"Open the whole address that blindfit printed."
        names = self._catalogue.names
        if not route:
            return HTTPStatus.OK, "text/html; charset=utf-8", render_page()
        if route == "shots":
            listing = json.dumps({"names": names, "first": self._first})
            return HTTPStatus.OK, "application/json", listing.encode()
        if (asked := re.fullmatch(r"shots/([0-9]{1,9})", route)) and int(asked[1]) < len(names):
            return self._shot(int(asked[1]))
        return HTTPStatus.NOT_FOUND, _TEXT, b"There is no such shot."

    def _shot(self, position: int) -> Reply:
        try:
            # One at a time bounds the memory, and NetCDF is not safe in threads.
            with self._reading:
                scene = self._catalogue.scene(position)
                return HTTPStatus.OK, "application/octet-stream", pack_scene(scene)
        except (InputError, OSError) as error:
            return HTTPStatus.UNPROCESSABLE_ENTITY, _TEXT, str(error).encode(errors="replace")
        except Exception:
            traceback.print_exc()
            return HTTPStatus.INTERNAL_SERVER_ERROR, _TEXT, b"That failed: see the terminal."


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        status, kind, body = self.server.answer(self.headers.get("Host", ""), self.path)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Requests are not worth a line each."""
