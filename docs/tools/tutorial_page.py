"""Runs examples/tutorial.py, and writes docs/tutorial.md with what it printed and drew.

It takes minutes, so `make tutorial` runs it and `make docs` does not. A test checks that the page
has the script's current text and code.
"""

import contextlib
import io
import re
import runpy
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_DOCS = Path(__file__).resolve().parents[1]
_SCRIPT = _DOCS.parent / "examples/tutorial.py"
_PAGE = _DOCS / "tutorial.md"
_RUNS = Path("runs/tutorial")  # Where the script saves its runs and figures.
_NOTICE = "<!-- Written from examples/tutorial.py by `make tutorial`. Change that file. -->"
_END_OF_CELL = "<end of cell>"


class Cell(NamedTuple):
    text: str
    is_code: bool


def cells() -> Iterator[Cell]:
    for cell in re.split("^# %%", _SCRIPT.read_text(), flags=re.MULTILINE)[1:]:
        marker, _, text = cell.partition("\n")
        if "[markdown]" in marker:
            yield Cell(re.sub("^# ?", "", text, flags=re.MULTILINE).strip(), is_code=False)
        else:
            yield Cell(text.strip(), is_code=True)


def _run() -> list[str]:
    """Runs the cells of code as one script, and gives what each cell printed."""
    script = _RUNS / "cells.py"
    script.parent.mkdir(parents=True, exist_ok=True)
    codes = [cell.text for cell in cells() if cell.is_code]
    script.write_text(f"\nprint({_END_OF_CELL!r})\n".join(codes))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(script), run_name="__main__")
    return [output.strip("\n") for output in printed.getvalue().split(_END_OF_CELL)]


def _blocks(outputs: list[str]) -> Iterator[str]:
    yield _NOTICE
    for cell in cells():
        if not cell.is_code:
            yield cell.text
            continue
        yield f"```python\n{cell.text}\n```"
        if output := outputs.pop(0):
            yield f"```text\n{output}\n```"
        for figure in re.findall(r"tutorial_\w+\.png", cell.text):
            shutil.copy(_RUNS / figure, _DOCS / "images")
            yield f"![The figure that this cell draws](images/{figure})"


if __name__ == "__main__":
    _PAGE.write_text("\n\n".join(_blocks(_run())) + "\n")
