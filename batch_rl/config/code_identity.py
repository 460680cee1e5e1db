"""Tells whether a user's code is the same, whatever its comments and layout."""

import ast
import dis
import hashlib
import inspect
import types
from collections.abc import Iterable, Iterator
from typing import Any

_PLAIN = bool | int | float | str | bytes | None


def of_source(text: str) -> str:
    """For a module with a file."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            node.body = node.body[1:]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()


def of_definitions(definitions: Iterable[Any]) -> str:
    """For classes and functions of a notebook, which has no file.

    It follows the notebook's other functions, classes and constants that they name. It rests on
    bytecode, so another version of Python gives another result.
    """
    seen: set[int] = set()
    words = [word for each in definitions for word in _words(each, each.__module__, seen)]
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _words(value: Any, module: str, seen: set[int]) -> Iterator[str]:
    value = getattr(value, "fget", None) or getattr(value, "__func__", value)  # Such as a property.
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, tuple | list):
        yield from (word for item in value for word in _words(item, module, seen))
    elif isinstance(value, frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, types.CodeType):
        yield from _words_of_code(value, module, seen)
    elif getattr(value, "__module__", None) == module and id(value) not in seen:
        seen.add(id(value))
        if inspect.isclass(value):
            # The other special members are generated, or are documentation.
            members = {k: v for k, v in vars(value).items() if k == "__call__" or k[:2] != "__"}
            yield from _words(sorted(members.items()), module, seen)
        elif inspect.isfunction(value):
            yield from _words_of_function(inspect.unwrap(value), module, seen)


def _words_of_function(function: Any, module: str, seen: set[int]) -> Iterator[str]:
    named = [function.__globals__.get(name) for name in _names(function.__code__)]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    code = function.__code__
    if function.__doc__ and code.co_consts[:1] == (function.__doc__,):
        code = code.replace(co_consts=("", *code.co_consts[1:]))
    yield from _words([code, function.__defaults__, named, enclosed], module, seen)


def _words_of_code(code: types.CodeType, module: str, seen: set[int]) -> Iterator[str]:
    yield code.co_code.hex()
    yield from _words([code.co_names, code.co_consts], module, seen)


def _names(code: types.CodeType) -> list[str]:
    """The globals that the code or its inner functions load."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*own, *(name for each in inner for name in _names(each))]
