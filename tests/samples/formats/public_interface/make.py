"""Printed released.json. It runs only on the code of 3a9ef30; README.md has the command."""

import contextlib
import dataclasses
import importlib
import io
import json
from pathlib import Path

import test_public_interface as pinned
from batch_rl.compat.gin_names import DEAD_IMPORTS
from batch_rl.settings.base import REGISTERED

from batch_rl import cli

PACKAGES = ["fixed_replay", "baselines", "continuous", "data", "extensions", "analysis"]
MODULES = [importlib.import_module(m) for m in ["batch_rl", *(f"batch_rl.{p}" for p in PACKAGES)]]
PUBLIC = {f"{m.__name__}.{name}": getattr(m, name) for m in MODULES for name in m.__all__}
PUBLIC_PATHS = {thing: path for path, thing in PUBLIC.items()}


def flags_of(subcommand):
    with contextlib.redirect_stdout(io.StringIO()):
        return pinned.describe_flags(lambda: cli.main([subcommand, "--help"]))


def gin_imports():
    for package in PACKAGES[:3]:
        for path in sorted(Path("batch_rl", package).rglob("[a-z]*.py")):
            name = ".".join(path.with_suffix("").parts)
            if path.stem != "train":
                members = vars(importlib.import_module(name)).items()
                own = {n: c for n, c in members if getattr(c, "__module__", None) == name}
                yield name, {n: PUBLIC_PATHS[c] for n, c in own.items() if c in PUBLIC_PATHS}


def gin_names():
    for name, settings in sorted(REGISTERED.items()):
        yield (
            name,
            {
                "class": PUBLIC_PATHS.get(settings),
                "subcommand": settings._command,
                "parameters": [field.name for field in dataclasses.fields(settings)],
            },
        )


def gin_aliases():
    for _, settings in sorted(REGISTERED.items()):
        name, first = settings._gin_name, dataclasses.fields(settings)[0].name
        for alias, setting in settings._aliases.items():
            yield f"{name}.{alias}", [settings._command, f"{name}.{setting}"]
        for alias in settings._other_names:
            yield f"{alias}.{first}", [settings._command, f"{name}.{first}"]


def as_text(value, indent=""):
    """JSON, with whatever is short on one line."""
    text = json.dumps(value)
    if len(text) < 90 or not isinstance(value, dict | list):
        return text
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_text(item, inner) for item in value) + f"\n{indent}]"
    rows = [f"{inner}{json.dumps(key)}: {as_text(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


snapshot = {
    "modules": {module.__name__: pinned.describe_module(module.__name__) for module in MODULES},
    "policies": {name: pinned.describe_policy(name) for name in ["dqn.npz", "continuous.npz"]},
    "flags": {subcommand: flags_of(subcommand) for subcommand in cli._SUBCOMMANDS},
    "entry_points": {
        "-m batch_rl train": "train",
        "-m batch_rl.fixed_replay.train": "train",
        "-m batch_rl.baselines.train": "record",
        "-m batch_rl.continuous.train": "continuous",
        "data_scripts/describe.py": "describe",
        "data_scripts/download.py": "download",
        "data_scripts/import_episodes.py": "import",
        "data_scripts/subset.py": "subset",
    },
    "gin_names": dict(gin_names()),
    "gin_aliases": dict(gin_aliases()),
    "gin_imports": dict(gin_imports()),
    "ignored_imports": sorted(DEAD_IMPORTS),
    "configs": sorted(map(str, Path("configs").rglob("*.gin"))),
}
print(as_text(snapshot))
