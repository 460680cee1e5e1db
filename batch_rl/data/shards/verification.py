"""Reads every byte of a run's shards, and finds all that is damaged."""

import hashlib
import io
from collections.abc import Callable
from typing import IO, Any

from batch_rl.data.shards import manifests, shard_files
from batch_rl.data.shards.npy_stream import NpyStream
from batch_rl.data.shards.replay import Replay
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError

_BLOCK_BYTES = 1 << 20


def verify(replay: Replay) -> None:
    files = [(number, name) for number in replay.numbers for name in replay.file_names(number)]
    problems: list[str] = []
    damaged: set[int] = set()
    total = sum(replay.folder.size(name) or 0 for _, name in files)
    with console.progress("Verifying", total, "bytes") as advance:
        for number, name in files:
            try:
                _verify_file(replay, number, name, advance)
            except BatchRLError as error:
                problems.append(error.message)
                damaged.add(number)
    for number in sorted(set(replay.numbers) - damaged):
        try:
            shard = replay.shard(number)
            shard.columns([(0, shard.num_rows)])
            if not replay.file_names(number):  # A tape checks its frames as it draws them.
                for _ in shard.frames([(0, shard.num_rows)]):
                    pass
        except BatchRLError as error:
            if error.message not in problems:  # A tape's missing ROM stops every shard alike.
                problems.append(error.message)
    if problems:
        raise BatchRLError("\n  ".join([f"Found {len(problems)} problem(s):", *problems]))


def _verify_file(replay: Replay, number: int, name: str, advance: Callable[[int], None]) -> None:
    folder = replay.folder
    with folder.open(name) as packed, shard_files.naming_damage(folder, name):
        watched = _Watched(packed, advance)
        with shard_files.unpacking(watched) as file:
            expected = (
                None if name.startswith(shard_files.EPISODE_ENDS) else NpyStream(file).num_bytes
            )
            found = sum(map(len, iter(lambda: file.read(_BLOCK_BYTES), b"")))
        if expected not in (None, found):
            raise ValueError(f"it holds {found:,} bytes, and its header says {expected:,}")
        stated = replay.manifest and replay.manifest.shards[number].sha256.get(name)
        if stated and stated != watched.digest.hexdigest():
            raise ValueError(f"its SHA-256 is not the one in {manifests.FILE_NAME}")


class _Watched(io.RawIOBase):
    """Hashes and counts what is read through it."""

    def __init__(self, file: IO[bytes], on_bytes: Callable[[int], None]) -> None:
        self._file, self._on_bytes, self.digest = file, on_bytes, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self.digest.update(data)
        self._on_bytes(len(data))
        return len(data)
