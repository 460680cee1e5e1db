"""Reads pickles that may hold only plain data, so that no file can run code.

Dopamine pickles its logs and its episodes' ends, and RLlib its arrays.
"""

import pickle
import re
from typing import IO, Any

import numpy as np

_NUMBER_TYPE = re.compile(r"[biuf][1248]")
_SIGNS_OF_DAMAGE = (
    AttributeError, LookupError, MemoryError, OverflowError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


def load(file: IO[bytes], contents: str) -> Any:
    """Gives Python's own numbers, text and containers, or one NumPy array of numbers.

    NumPy's scalars become Python's, and `np.asarray` gives an array that is inside a container.
    `contents` tells an error message what the file should hold.

    Raises:
        pickle.UnpicklingError: the file holds anything else, or is damaged.
        EOFError: it ends too soon.
    """
    try:
        found = _Unpickler(file, contents).load()
    except _SIGNS_OF_DAMAGE as error:
        raise pickle.UnpicklingError(f"it is not a pickle of {contents} ({error})") from error
    return found.values if isinstance(found, _Array) else found


class _NumberType:
    """Stands in for `numpy.dtype`, so that only a plain number's code reaches NumPy."""

    def __init__(self, code: str, *_: object) -> None:
        if not _NUMBER_TYPE.fullmatch(code):
            raise pickle.UnpicklingError(f"it holds values of type {code!r}, not numbers")
        self._code, self._byte_order = code, "<"

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self._byte_order = ">" if state[1] == ">" else "<"

    def decode(
        self, data: bytes | str, shape: tuple[int, ...] = (), order: Any = "C"
    ) -> np.ndarray:
        raw = data.encode("latin-1") if isinstance(data, str) else data
        return np.frombuffer(raw, self._byte_order + self._code).reshape(shape, order=order)


class _Array:
    """Protocol 5 gives an array its contents at once, and earlier ones give them as its state."""

    def __init__(self, values: np.ndarray | None = None) -> None:
        self.values = values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, number_type, is_fortran_order, data = state
        self.values = _NumberType.decode(number_type, data, shape, "F" if is_fortran_order else "C")


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], contents: str) -> None:
        super().__init__(file, encoding="latin-1")  # Python 2's bytes come as text.
        self._contents = contents

    def find_class(self, module: str, name: str) -> Any:
        # Each is a fresh lambda, because a pickle can set attributes on whatever it is handed.
        match module.replace("numpy._core", "numpy.core"), name:
            case "builtins", "set":
                return lambda items=(): set(items)
            case "_codecs", "encode":  # Protocol 2 has no bytes, and spells them as Latin-1 text.
                return lambda text, _encoding: text
            case "numpy", "dtype":
                return lambda *arguments: _NumberType(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda number_type, data: _NumberType.decode(number_type, data).item()
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, dtype, *rest: _Array(_NumberType.decode(dtype, data, *rest))
            case ("numpy", "ndarray") | ("numpy.core.multiarray", "_reconstruct"):
                return lambda *_: _Array()
        raise pickle.UnpicklingError(
            f"it refers to {module}.{name}, and may hold only {self._contents}"
        )
