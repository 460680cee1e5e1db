"""What the commands that open a trained run share."""

import runpy
from typing import Any

from absl import flags

from batch_rl.config import user_code
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError

_OF_THE_ORIGINAL = "For the original's checkpoints, which do not say: "


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("base_dir", None, "The run folder, ours or the original's.", values)
    define_checkpoint(values)


def define_checkpoint(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "checkpoint",
        None,
        "last (the default); best, by its evaluation; peak, by its dataset_q; the number in a "
        "checkpoint's name; or its file.",
        values,
    )


def define_head_file(values: flags.FlagValues) -> None:
    flags.DEFINE_string("head_file", None, "The Python file of a head of your own.", values)


def define_network(values: flags.FlagValues) -> None:
    define_head_file(values)
    for define_flag, name, meaning in (
        (flags.DEFINE_string, "agent_name", "dqn, c51, multi_head_dqn or quantile."),
        (flags.DEFINE_integer, "num_atoms", "if not 200, or C51's 51."),
        (flags.DEFINE_integer, "num_heads", "if not 200."),
        (flags.DEFINE_float, "vmin", "if not -vmax."),
        (flags.DEFINE_float, "vmax", "if not 10."),
    ):
        define_flag(name, None, _OF_THE_ORIGINAL + meaning, flag_values=values)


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
        raise BatchRLError(f"--head_file must be a .py file, and {path} is none.")
    with user_code.importable([path.parent]):
        try:
            runpy.run_path(str(path), run_name=path.stem)
        except Exception as error:  # The user's file can raise anything.
            raise BatchRLError(f"--head_file: {user_code.explain(error)}") from error
