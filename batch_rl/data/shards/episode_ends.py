"""Reads `episode_end_indices`, a pickled set of rows, without letting it run code."""

import pickle
from typing import IO, Any


class _IntegerType:
    """Stands in for `numpy.dtype`, so that nothing in the file reaches NumPy."""

    def __init__(self, code: str, *_: object) -> None:
        if code not in {f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}:
            raise pickle.UnpicklingError(f"it holds values of type {code!r}, not integers")
        self._is_signed = code.startswith("i")
        self._is_big_endian = False

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self._is_big_endian = state[1] == ">"

    def decode(self, data: bytes) -> int:
        order: Any = "big" if self._is_big_endian else "little"
        return int.from_bytes(data, order, signed=self._is_signed)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Fresh lambdas, because a pickle can set attributes on whatever it is handed.
        match module, name:
            case "builtins", "set":
                return lambda items=(): set(items)
            case "numpy", "dtype":
                return lambda *arguments: _IntegerType(*arguments)
            case "numpy.core.multiarray" | "numpy._core.multiarray", "scalar":
                return lambda integer_type, data: _IntegerType.decode(integer_type, data)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and may hold only integers")


def load(file: IO[bytes]) -> set[int]:
    """Raises `pickle.UnpicklingError` for anything but a set of Python's or NumPy's integers."""
    try:
        rows = _Unpickler(file).load()
    except (AttributeError, LookupError, MemoryError, OverflowError, TypeError) as error:
        raise pickle.UnpicklingError("it is not a pickled set of integers") from error
    if not isinstance(rows, set) or any(type(row) is not int for row in rows):
        raise pickle.UnpicklingError("it is not a pickled set of integers")
    return rows
