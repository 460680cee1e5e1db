"""Reads gin files and bindings one statement at a time, so that each mistake can be explained."""

import contextlib
import dataclasses
import graphlib
import importlib
import os
import re
import tokenize
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import gin
from gin import config_parser

from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.config import old_names, shipped, user_code
from batch_rl.config.registry import REGISTERED
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError, did_you_mean
from batch_rl.util.settings import Settings

SHIPPED = shipped.CONFIGS
_MAX_FILE_BYTES = 1 << 20
_MAX_INCLUDES = 100  # Of one file or binding, with those of the files that it includes.
_COMMANDS = (None, "train", "record", "continuous")  # In the order in which hints prefer them.
# Each stands for whichever agent its command trains.
_ANY_AGENT: dict[str, type[Settings]] = {a.gin_name: a for a in (FixedReplayAgent, ContinuousAgent)}
_MACRO = gin.get_configurable("gin.macro")


class Statement(NamedTuple):
    """A binding as written, but with our settings' names in their usual spelling."""

    scope: str
    owner: str  # The configurable, or a macro's name.
    parameter: str  # Empty for a macro.
    value: Any
    place: str

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.parameter}"

    @property
    def source(self) -> str:
        """The file or the flag that the binding came from."""
        return self.place.partition(", line ")[0]

    @property
    def is_for_any_agent(self) -> bool:
        return self.owner in _ANY_AGENT

    @property
    def macro_name(self) -> str:
        return f"{self.scope}/{self.owner}".lstrip("/")


def read_files(names: Sequence[str]) -> list[Statement]:
    return [statement for name in names for statement in _read_file(_locate(name, None), (), [])]


def read_bindings(texts: Sequence[str]) -> list[Statement]:
    return [statement for text in texts for statement in _read(text.strip(), (), [])]


def for_agent(statements: Sequence[Statement], agent: type[Settings]) -> list[Statement]:
    return [s._replace(owner=agent.gin_name) if s.is_for_any_agent else s for s in statements]


def bind(statements: Sequence[Statement]) -> None:
    """A later binding replaces an earlier one."""
    for statement in statements:
        key = (statement.scope, statement.owner, statement.parameter)
        with _explained(statement.place):
            gin.bind_parameter(
                key if statement.parameter else (statement.macro_name, "gin.macro", "value"),
                statement.value,
            )


def check_command(statements: Sequence[Statement], command: str) -> None:
    """Another command's settings would be passed over in silence."""
    ours: list[type[Settings]] = [*REGISTERED, *_ANY_AGENT.values()]
    foreign = {s.gin_name: s for s in ours if s.command not in (command, None)}
    for statement in statements:
        settings = foreign.get(statement.owner)
        if statement.parameter and settings:
            hint = _owner_hint(statement.parameter, _names_for(command))
            if any(name in hint for name in foreign):
                hint = ""
            raise BatchRLError(
                f"{statement.place}: {statement.owner} is for `batch-rl {settings.command}`, not "
                f"`batch-rl {command}`.{hint}"
            )


def check_macros(statements: Sequence[Statement]) -> None:
    """Gin takes `minq_weight = 4.0`, with its owner left out, for a macro that nothing uses."""
    defined = {s.macro_name: s.place for s in statements if not s.parameter}
    used = {name: s.place for s in statements for name in _macros_in(s.value)}
    needs = {s.macro_name: _macros_in(s.value) for s in statements if not s.parameter}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        name = error.args[1][0]
        raise BatchRLError(f"{defined[name]}: %{name} is defined by itself.") from None
    for name in sorted(used.keys() - defined.keys()):
        raise BatchRLError(f"{used[name]}: %{name} is not defined.{did_you_mean(name, defined)}")
    for name in sorted(defined.keys() - used.keys()):
        problem = f"{defined[name]}: {name} is a macro that nothing uses."
        hint = _owner_hint(name, {s.owner for s in statements})
        if hint:
            raise BatchRLError(problem + hint)
        console.warn(problem)


def _macros_in(value: Any) -> list[str]:
    return ["/".join(macro.scopes) for macro in gin.config.iterate_references(value, to=_MACRO)]


def check_scopes_were_used(statements: Sequence[Statement]) -> None:
    """Call it once all settings are built. Gin passes over an unused scope in silence."""
    operative = gin.operative_config_str()
    built = re.findall(r"^# Parameters for (.*/)(.*):$", operative, re.MULTILINE)
    for scope, owner, parameter, _, place in statements:
        if (scope and parameter) and not any(
            scopes.startswith(f"{scope}/") and f".{owner}".endswith(f".{name}")
            for scopes, name in built
        ):
            raise BatchRLError(f"{place}: no {owner} is built in the scope {scope}/. Remove it.")


def is_original_path(name: str) -> bool:
    return Path(name).parent == old_names.ORIGINAL_CONFIGS


def _locate(name: str, includer: Path | None) -> Path:
    path = Path(os.path.expanduser(name))
    ours = [*shipped.candidates(path, SHIPPED), *shipped.candidates(path, shipped.EXAMPLES)]
    if is_original_path(name):
        ours.append(SHIPPED / path.name)
    if path.parent == old_names.ORIGINAL_ONLINE_CONFIGS:
        ours.append(SHIPPED / "baselines" / path.name)
    if includer is None:
        candidates = [path, *ours]
    elif includer.is_relative_to(SHIPPED):  # Never mix ours with a namesake in the user's folder.
        candidates = [*ours, includer.parent / path, path]
    else:
        candidates = [path, includer.parent / path, *ours]
    for candidate in candidates:
        if candidate.exists() and not candidate.is_dir():
            return candidate
    known = shipped.names(SHIPPED, "*.gin")
    known += [str(file) for file in path.parent.glob("*.gin")]
    source = f", which {includer} includes," if includer else ""
    hint = "Repeat `gin_files` for each file." if ".gin," in name else did_you_mean(name, known)
    raise BatchRLError(f"The gin file {name!r}{source} does not exist. {hint.strip()}".strip())


def _read_file(
    path: Path, includers: tuple[Path, ...], included: list[Path]
) -> Iterator[Statement]:
    if any(path.samefile(includer) for includer in includers):
        raise BatchRLError(f"The gin file {path} includes itself.")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise BatchRLError(f"{path} is over 1 MB, too large for a gin file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BatchRLError(f"The gin file {path} is not UTF-8 text.") from None
    return _read(text, (*includers, path), included)


def _read(text: str, files: tuple[Path, ...], included: list[Path]) -> Iterator[Statement]:
    """`files` ends with the text's own, after those that include it. `included` gets each one."""
    source = str(files[-1]) if files else f"--gin_bindings={text!r}"
    with _explained(source):
        parsed = list(config_parser.ConfigParser(text, _DeferredReferences()))
    for item in parsed:
        place = f"{source}, line {item.location.line_num}" if files else source
        if isinstance(item, config_parser.IncludeStatement):
            included.append(_locate(item.filename, files[-1] if files else None))
            if len(included) > _MAX_INCLUDES:
                first = files[0] if files else source
                raise BatchRLError(f"{first} leads to more than {_MAX_INCLUDES} includes.")
            yield from _read_file(included[-1], files, included)
        elif isinstance(item, config_parser.ImportStatement):
            if not old_names.is_dead_import(item.module):
                _import(item, place, files[-1] if files else None)
        elif isinstance(item, config_parser.BindingStatement):
            with _explained(place):
                yield _statement(item, place)


def _import(item: config_parser.ImportStatement, place: str, file: Path | None) -> None:
    # A run keeps its copies in code/, beside its operative_config.gin.
    folders = [Path(), *([file.parent, file.parent / "code"] if file else [])]
    with user_code.importable(folders):
        try:
            importlib.import_module(item.module)
        except Exception as error:  # The user's file can raise anything.
            raise BatchRLError(f"{place}: {user_code.explain(error)}") from error
    with _explained(place):
        gin.parse_config(item.format())


def _statement(item: config_parser.BindingStatement, place: str) -> Statement:
    owner, parameter = item.selector, item.arg_name
    settings = _settings_named(owner) if parameter else None
    if settings:
        owner, parameter = settings.gin_name, settings.aliases.get(parameter, parameter)
        known = [field.name for field in dataclasses.fields(settings)]
        if parameter not in known:
            hint = _owner_hint(parameter, _names_for(settings.command)) or did_you_mean(
                parameter, known
            )
            raise ValueError(f"{owner} has no setting {parameter!r}.{hint}")
    return Statement(item.scope, owner, parameter, _resolved(item.value), place)


def _settings_named(selector: str) -> type[Settings] | None:
    """None for a configurable that is not ours, such as one in a user's module."""
    if selector in _ANY_AGENT:
        return _ANY_AGENT[selector]
    found = None
    with contextlib.suppress(ValueError):
        found = gin.get_configurable(selector)
    if found in REGISTERED:
        return cast(type[Settings], found)
    name = selector.rpartition(".")[2]
    # Dopamine registers its own class of an old name, if a program has imported it.
    is_unclaimed = found is None or found.__module__.startswith("dopamine.")
    if is_unclaimed and name in old_names.RENAMED:
        return next(each for each in REGISTERED if each.gin_name == old_names.RENAMED[name])
    if is_unclaimed and name in old_names.REPLACED:
        raise ValueError(f"{selector} is not here. {old_names.REPLACED[name]}")
    if found is None:
        known = [settings.gin_name for settings in REGISTERED]
        hint = did_you_mean(selector, known) or " docs/reference/settings.md lists the names."
        raise ValueError(f"{selector} is not a gin name.{hint}")
    return None


def _names_for(command: str | None) -> set[str]:
    return {s.gin_name for s in REGISTERED if s.command in (command, None)}


def _owner_hint(parameter: str, preferred: Container[str] = ()) -> str:
    """A sentence that suggests settings which have this parameter, or '' if none has."""
    by_command = sorted(REGISTERED, key=lambda settings: _COMMANDS.index(settings.command))
    owners = [
        settings.gin_name
        for settings in by_command
        if parameter in {*settings.__dataclass_fields__, *settings.aliases}
        and settings not in old_names.UNUSED
    ]
    owners.sort(key=lambda owner: owner not in preferred)
    return f" Did you mean {owners[0]}.{parameter}?" if owners else ""


@dataclasses.dataclass(frozen=True)
class _Reference:
    name: str
    evaluate: bool


class _DeferredReferences(gin.config.ParserDelegate):
    """Leaves `@name` unresolved until the imports above it have run."""

    def configurable_reference(self, scoped_selector: str, evaluate: bool) -> _Reference:
        return _Reference(scoped_selector, evaluate)


def _resolved(value: Any) -> Any:
    if isinstance(value, _Reference):
        _settings_named(value.name.rpartition("/")[2])
        return gin.config.ConfigurableReference(value.name, value.evaluate)
    if isinstance(value, list | tuple):
        return type(value)(map(_resolved, value))
    if isinstance(value, dict):
        return {key: _resolved(item) for key, item in value.items()}
    return value


@contextlib.contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        line = (error.text or "").strip()
        if not place.startswith("--"):
            place += f", line {error.lineno} ({line})"
        hint = "" if set(line) & set("'\"") else " A binding is Name.setting = value; quote text."
        bare = re.search(r"=\s*([A-Za-z_][\w./-]*)\s*$", line)
        problem = error.msg.splitlines()[0].rstrip(".")
        if problem.startswith("malformed node"):  # Python's words, with an object's address.
            problem = "the value is not a number, quoted text, a list, True, False or None"
            hint = f" Did you mean {bare[1]!r}, in quotes?" if bare else hint
        word = re.search(r"=\s*(true|false|none)\b", line)
        if word:
            hint = f" Did you mean {word[1].title()}?"
        raise BatchRLError(f"{place}: {problem}.{hint}") from None
    except RecursionError:
        raise BatchRLError(f"{place[:200]}: its brackets are nested too deeply.") from None
    except tokenize.TokenError:
        raise BatchRLError(f"{place}: a bracket or a quote is never closed.") from None
    except (ImportError, KeyError, ValueError) as error:
        raise BatchRLError(f"{place}: {str(error).splitlines()[0]}") from None
