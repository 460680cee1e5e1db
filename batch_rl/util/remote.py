"""Folders behind a URL. A transfer that breaks goes on from the byte where it stopped."""

import contextlib
import errno
import functools
import io
import re
import time
import urllib.parse
from collections.abc import Callable
from typing import IO, Any, Self, TypeVar

import aiohttp
import fsspec

from batch_rl.util import console
from batch_rl.util.errors import BatchRLError

_Result = TypeVar("_Result")
SECONDS_BEFORE_RETRIES = (0.5, 1, 2, 4, 8, 16)
_SECONDS_OF_SILENCE = 60
_BLOCK_BYTES = 1 << 20
_REFUSALS = (401, 403)
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
# The keys under which fsspec's file systems say which version of a file they hold.
_VERSION_KEY = re.compile(
    r"etag|generation|updated|created|mtime|last.?modified|date_time|content-md5", re.I
)


def at(url: str) -> "RemoteFolder":
    try:
        if url.startswith(("http://", "https://")):
            # By default aiohttp ends every transfer after five minutes, and ignores HTTPS_PROXY.
            timeout = aiohttp.ClientTimeout(
                sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE
            )
            options = {"timeout": timeout, "trust_env": True, "auto_decompress": False}
            options["requote_redirect_url"] = False  # That would void a signed URL's signature.
            files = fsspec.filesystem("http", client_kwargs=options, skip_instance_cache=True)
            return _WebFolder(files, url.rstrip("/"), url)
        files, path = fsspec.url_to_fs(url, skip_instance_cache=True)  # The files may have changed.
        return RemoteFolder(files, path, url)
    except Exception as error:  # Each file system has its own errors.
        raise BatchRLError(
            f"Cannot open {console.without_passwords(url)}: {_cause(error)}"
        ) from error


class RemoteFolder:
    def __init__(self, files: fsspec.AbstractFileSystem, path: str, url: str) -> None:
        self._files, self._path = files, path
        self.address = console.without_passwords(url).rstrip("/")
        self._info = functools.cache(self._fetch_info)

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._files, self._path_of(name), f"{self}/{name}")

    def names(self) -> set[str] | None:
        try:
            paths = _with_retries(self.address, self._list)
        except (FileNotFoundError, PermissionError):
            return None
        return {path.rstrip("/").rpartition("/")[2] for path in paths} or None

    def has(self, name: str) -> bool:
        try:
            self._info(name)
        except FileNotFoundError:
            return False
        return True

    def size(self, name: str) -> int | None:
        size: int | None = self._info(name).get("size")
        return size

    def stamp(self, name: str) -> dict[str, str] | None:
        version = {k: str(v) for k, v in self._info(name).items() if _VERSION_KEY.fullmatch(k)}
        return version | {"size": str(self.size(name))} if version else None

    def open(self, name: str) -> IO[bytes]:
        open_at = functools.partial(self._open_at, name)
        return io.BufferedReader(_ResumingStream(f"{self}/{name}", open_at, self.size(name)))

    def _path_of(self, name: str) -> str:
        return f"{self._path}/{name}" if self._path else name

    def _list(self) -> list[str]:
        return list(self._files.ls(self._path, detail=False))

    def _fetch_info(self, name: str) -> dict[str, Any]:
        return dict(_with_retries(f"{self}/{name}", lambda: self._files.info(self._path_of(name))))

    def _open_at(self, name: str, offset: int) -> Any:
        file = self._files.open(self._path_of(name), "rb", block_size=_BLOCK_BYTES)
        file.seek(offset)
        return file


class _WebFolder(RemoteFolder):
    def _list(self) -> list[str]:
        links = self._files.ls(f"{self._path}/", detail=False)
        return [urllib.parse.unquote(link) for link in links]

    def _open_at(self, name: str, offset: int) -> Any:
        """One request for all the rest: fsspec's seekable file needs a server that has ranges."""
        headers = {"Accept-Encoding": "identity"} | (
            {"Range": f"bytes={offset}-"} if offset else {}
        )
        file = self._files.open(
            self._path_of(name), "rb", block_size=0, size=self.size(name), headers=headers
        )
        to_skip = 0 if file.r.status == 206 else offset
        while to_skip and (skipped := file.read(min(to_skip, _BLOCK_BYTES))):
            to_skip -= len(skipped)
        return file


class _ResumingStream(io.RawIOBase):
    def __init__(self, url: str, open_at: Callable[[int], Any], size: int | None) -> None:
        self._url, self._open_at, self._size = url, open_at, size
        self._file: Any = None
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._offset == self._size:
            return 0
        data = _with_retries(self._url, lambda: self._read(len(buffer)))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _read(self, count: int) -> bytes:
        try:
            self._file = self._file or self._open_at(self._offset)
            data: bytes = self._file.read(count)
            if not data and self._size is not None:
                raise ConnectionError(f"it ended at byte {self._offset:,} of {self._size:,}")
        except Exception:
            self._disconnect()
            raise
        return data

    def _disconnect(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(Exception):
                file.close()


def _with_retries(url: str, attempt: Callable[[], _Result]) -> _Result:
    """Raises `FileNotFoundError`, `PermissionError`, or `BatchRLError` on giving up."""
    waits = iter(SECONDS_BEFORE_RETRIES)
    while True:
        try:
            return attempt()
        except Exception as caught:  # Each file system has its own errors.
            # Over HTTP, fsspec reports any failure as a missing file, with the truth as its cause.
            error = caught.__cause__ if isinstance(caught, FileNotFoundError) else None
            error = error if isinstance(error, aiohttp.ClientError | TimeoutError) else caught
            status = getattr(error, "status", None) or getattr(error, "code", None)
            if isinstance(error, FileNotFoundError) or status == 404:
                raise FileNotFoundError(errno.ENOENT, "Not found (404)", url) from caught
            is_forbidden = str(error).startswith("Forbidden: ")  # gcsfs's 403 is a bare OSError.
            if isinstance(error, PermissionError) or status in _REFUSALS or is_forbidden:
                refusal = f"Access denied ({status or 403})"
                raise PermissionError(errno.EACCES, refusal, url) from caught
            may_pass = status in _WORTH_RETRYING if status else _is_of_the_network(error)
            cause = f"HTTP {status}" if status else _cause(error)
            if not may_pass or (seconds := next(waits, None)) is None:
                raise BatchRLError(f"Cannot read {url}: {cause}") from caught
            console.warn(f"{url}: {cause}. Trying again in {seconds:g} s.")
            time.sleep(seconds)


def _is_of_the_network(error: BaseException) -> bool:
    return isinstance(error, OSError | aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)


def _cause(error: BaseException) -> str:
    return console.without_passwords(str(error).partition("\n")[0][:200]) or type(error).__name__
