"""RLlib's packed columns: base64 of an LZ4 frame of a pickled array, read without running code."""

import base64
import io
import pickle
import re
from typing import Any

import lz4.frame
import numpy as np

_MOST_BYTES = 1 << 28


class _Type:
    """Stands in for `numpy.dtype`, so that only a plain number's code reaches NumPy."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf][1248]", code):
            raise pickle.UnpicklingError(f"it holds values of type {code!r}, not numbers")
        self._code, self._is_big_endian = code, False

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self._is_big_endian = state[1] == ">"

    def decode(self, data: bytes, shape: tuple[int, ...], order: Any) -> np.ndarray:
        dtype = np.dtype("<>"[self._is_big_endian] + self._code)
        return np.frombuffer(data, dtype).reshape(shape, order=order)


class _Array:
    """Protocol 5 gives an array its contents at once, and earlier ones as its state."""

    def __init__(self, values: np.ndarray | None = None) -> None:
        self.values = values

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, number_type, is_fortran_order, data = state
        self.values = _Type.decode(number_type, data, shape, "F" if is_fortran_order else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Fresh lambdas, because a pickle can set attributes on whatever it is handed.
        match module.replace("numpy._core", "numpy.core"), name:
            case "numpy", "dtype":
                return lambda *arguments: _Type(*arguments)
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, number_type, *rest: _Array(
                    _Type.decode(number_type, data, *rest)
                )
            case ("numpy", "ndarray") | ("numpy.core.multiarray", "_reconstruct"):
                return lambda *_: _Array()
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and may hold only an array")


def unpack(text: str) -> np.ndarray:
    """Raises `ValueError` for anything else."""
    try:
        frame = lz4.frame.LZ4FrameDecompressor()
        pickled = frame.decompress(base64.b64decode(text, validate=True), _MOST_BYTES)
        if not frame.eof:
            raise ValueError(f"it is cut short, or over {_MOST_BYTES >> 20} MB")
        found = _Unpickler(io.BytesIO(pickled)).load()
    except (
        AttributeError, EOFError, LookupError, MemoryError, OverflowError, RuntimeError, TypeError,
        pickle.UnpicklingError,
    ) as error:  # fmt: skip
        raise ValueError(str(error)) from error
    if not (isinstance(found, _Array) and isinstance(found.values, np.ndarray)):
        raise ValueError("it is not an array")
    return found.values
