"""A real HTTP server on loopback, which can refuse, fail and cut connections."""

import collections
import contextlib
import functools
import http.server
import socket
import threading
from pathlib import Path


class WebServer(http.server.ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lists_folders = self.has_ranges = self.has_versions = True
        self.status = None  # The answer to everything, if set.
        self.statuses = {}  # By file name: the answers to its next GETs.
        self.signature = None  # If set, a file's URL redirects to one with this query.
        self.cuts = {}  # By file name: after how many bytes its next transfers end.
        self.sent = collections.Counter()  # Bytes by file name.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_HEAD(self):
        self._answer(has_body=False)

    def do_GET(self):
        with contextlib.suppress(ConnectionError):  # The client has what it needs.
            self._answer(has_body=True)

    def log_message(self, *_):
        pass

    def _answer(self, has_body):
        server, path = self.server, Path(self.translate_path(self.path))
        if status := server.status or (has_body and _next(server.statuses, path)):
            return self.send_error(status)
        if path.is_dir() and server.lists_folders:
            return super().do_GET() if has_body else super().do_HEAD()
        if not path.is_file():
            return self.send_error(404)
        place, _, query = self.path.partition("?")
        if server.signature and not query:
            self.send_response(302)
            self.send_header("Location", f"{place}?{server.signature}")
            return self.end_headers()
        if server.signature and query != server.signature:
            return self.send_error(403)

        data, start = path.read_bytes(), 0
        if server.has_ranges and "Range" in self.headers:
            start = int(self.headers["Range"].removeprefix("bytes=").partition("-")[0])
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(data) - start))
        if server.has_versions:
            self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
        self.end_headers()
        if has_body:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 15)
            body = data[start:][: _next(server.cuts, path)]
            for offset in range(0, len(body), 1 << 14):
                server.sent[path.name] += self.wfile.write(body[offset : offset + (1 << 14)])


def _next(planned, path):
    return planned[path.name].pop(0) if planned.get(path.name) else None
