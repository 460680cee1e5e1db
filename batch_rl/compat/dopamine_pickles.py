"""Reads the original's `logs/log_N`, with an unpickler that can build only plain data."""

import io
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl.util.errors import BatchRLError

_LARGEST_BYTES = 1 << 28
_NUMBER_TYPE = re.compile(r"[fiu][1248]")


class _NumberType:
    """Stands in for `numpy.dtype`, so that no pickle reaches NumPy's own constructors."""

    def __init__(self, code: str, *_: object) -> None:
        if not _NUMBER_TYPE.fullmatch(code):
            raise pickle.UnpicklingError(f"it holds NumPy values of type {code!r}")
        self.code, self.byte_order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = ">" if state[1] == ">" else "<"


def _number(kind: _NumberType, data: bytes | str) -> float:
    raw = data.encode("latin-1") if isinstance(data, str) else data
    return float(np.frombuffer(raw, kind.byte_order + kind.code).item())


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "numpy", "dtype":
                return _NumberType
            case "numpy.core.multiarray" | "numpy._core.multiarray", "scalar":
                return lambda kind, data: _number(kind, data)
            case "_codecs", "encode":  # Protocol 2 has no bytes, and spells them as Latin-1 text.
                return lambda text, _encoding: text
        raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not plain data")


def paths(run: Path) -> list[Path]:
    """Newest first. Each holds all the iterations up to its own."""
    found = (p for p in (run / "logs").glob("log_*") if p.name.removeprefix("log_").isdecimal())
    return sorted(found, key=lambda path: -int(path.name.removeprefix("log_")))


def returns(path: Path) -> dict[int, float]:
    """The mean return of each iteration that was evaluated."""
    if path.stat().st_size > _LARGEST_BYTES:
        raise BatchRLError(f"{path} is over {_LARGEST_BYTES >> 20} MB, too large for a log.")
    try:
        log = _PlainUnpickler(io.BytesIO(path.read_bytes()), encoding="latin-1").load()
        found = {
            int(key.removeprefix("iteration_")): values.get("eval_average_return")
            or values.get("eval_episode_returns")
            for key, values in log.items()
            if key.startswith("iteration_")
        }
        return {i: sum(map(float, found[i])) / len(found[i]) for i in sorted(found) if found[i]}
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise BatchRLError(f"{path} is not a log of Dopamine's: {error}.") from error
