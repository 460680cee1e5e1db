"""What the commands that open a trained run share."""

import runpy
from typing import Any

from absl import flags

from batch_rl.config import user_code
from batch_rl.learning import keras_torso
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError


def arguments(values: flags.FlagValues) -> dict[str, Any]:
    """The flags as the function's keywords. It imports --head_file."""
    keywords = {name: v for name, v in values.flag_values_dict().items() if v is not None}
    keywords.pop("json", None)
    if "head_file" in keywords:
        import_head(keywords.pop("head_file"))
    keywords["agent"] = keywords.pop("agent_name", None)
    return keywords


def checkpoint_line(facts: dict[str, Any]) -> str:
    line = str(facts["checkpoint"])
    if "steps" in facts:
        line += f", after {facts['steps']:,} steps"
    elif facts["updates"]:
        line += f", after {facts['updates']:,} updates"
    return f"{line} (DEMO: not the paper's)" if facts["demo"] else line


def import_head(file: str) -> None:
    path = folders.local_path(file, "--head_file")
    if path.suffix != ".py" or not path.is_file():
        raise BatchRLError(f"--head_file must be a .py file, and {path} is not one.")
    with user_code.importable([path.parent]):
        try:
            keras_torso.offer(runpy.run_path(str(path), run_name=path.stem).values())
        except Exception as error:  # The user's file can raise anything.
            raise BatchRLError(f"--head_file: {user_code.explain(error)}") from error
