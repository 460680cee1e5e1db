"""Groups runs by their settings, and names each group by what sets it apart."""

import collections
import dataclasses
import json
import re
import zlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import batch_rl.training.runners  # noqa: F401  It registers the settings.
from batch_rl.agents.base import Agent
from batch_rl.analysis.reports import datasets
from batch_rl.analysis.reports.runs import Run
from batch_rl.config import registry
from batch_rl.envs import atari
from batch_rl.util import anonymous

# None of them says how a method learns.
_OF_REPLICATES = {
    "atari_lib.create_atari_environment.game_name",
    "atari_lib.create_atari_environment.game_names",
    "gym_lib.create_gym_environment.environment_name",
    "gym_lib.create_gym_environment.version",
    "WrappedFixedReplayBuffer.data_seed",
    "TransitionDataset.data_seed",
}
_OF_ANY_METHOD = (
    "WrappedFixedReplayBuffer.",
    "FixedReplayRunner.",
    "atari_lib.",
    "LoggedRunner.",
    "ContinuousRunner.",
    "TransitionDataset.",
    "data_policy",
    "data_name",
    "folders_of_data",
    "games",
)
_OF_THE_DATA = (
    "WrappedFixedReplayBuffer.data_fraction",
    "WrappedFixedReplayBuffer.data_rule",
    "TransitionDataset.data_fraction",
    "TransitionDataset.data_rule",
    "data_policy",
    "data_name",
)
_DEFAULTS_HIDDEN_IN_LABELS = {
    "WrappedFixedReplayBuffer.data_fraction": "1",
    "WrappedFixedReplayBuffer.data_rule": "prefix",
    "TransitionDataset.data_fraction": "1",
    "TransitionDataset.data_rule": "prefix",
    "WrappedFixedReplayBuffer.sampler": "None",
    "TransitionDataset.sampler": "None",
    "folders_of_data": "1",
    "games": "1",
}
_FAULTS = ("early_rewards", "wrong_rom")
_VARIES = "varies"
_Settings: TypeAlias = dict[str, str]
_MAX_GAMES_NAMED = 3
_MIN_WEIGHTS = 3  # That make a curve.


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    label: str
    settings: dict[str, str]  # As gin would spell their values. The agent's own have no prefix.
    runs: list[Run]
    # Where the user has made one method of unequal runs, sentences on how they differ.
    differences: list[str] = dataclasses.field(default_factory=list)

    @property
    def is_external(self) -> bool:
        return self.runs[0].is_external

    @property
    def weight(self) -> float:
        return float(self.settings.get("minq_weight", 0))


def of(runs: Sequence[Run]) -> list[Group]:
    """In the order of the folders that they were found under."""
    settings = {run: _settings(run) for run in runs}
    for run, name in datasets.names(runs).items():
        settings[run]["data_name"] = name
    named, others = collections.defaultdict[str, dict[Run, _Settings]](dict), {}
    for run, own in settings.items():
        if run.root and run.root.is_one_method:
            named[run.root.name][run] = own
        else:
            others[run] = own
    found = _by_settings(others, [_one_method(name, members) for name, members in named.items()])
    return sorted(found, key=lambda g: (min(run.order for run in g.runs), not g.settings, g.label))


def _one_method(name: str, members: dict[Run, _Settings]) -> Group:
    described = {
        run: own | {"agent": _method(run), "demo": str(bool(run.record and run.record.demo))}
        for run, own in members.items()
    }
    differing = varying(list(described.values()))
    sentences = [f"{name}: {_how_it_varies(setting, described)}." for setting in differing]
    for flag in (*_FAULTS, "demo"):
        count = sum(own.get(flag) == "True" for own in described.values())
        if count and flag not in differing:
            sentences.append(f"{name}: {count} run(s) have {flag}=True.")
    settings = {k: v for own in members.values() for k, v in own.items()}
    settings |= {setting: _VARIES for setting in differing if setting in settings}
    return Group(name, settings, list(members), sentences)


def _how_it_varies(setting: str, members: dict[Run, _Settings]) -> str:
    """Such as 'minq_weight is 1 in Pong, Qbert; 0.5 or 4 in Breakout'."""
    values, games = collections.defaultdict(set), collections.defaultdict(list)
    for run, own in members.items():
        values[run.game].add(own.get(setting, "unknown"))
    for game, own_values in sorted(values.items()):
        games[" or ".join(sorted(own_values))].append(game)
    parts = [f"{value} in {', '.join(names)}" for value, names in games.items()]
    return f"{setting.rpartition('.')[2]} is {'; '.join(parts if len(parts) > 1 else games)}"


def _by_settings(by_run: dict[Run, _Settings], groups: list[Group]) -> list[Group]:
    """Adds a group for each method and set of settings."""
    members = collections.defaultdict(list)
    for run, settings in by_run.items():
        members[_name(run), tuple(sorted(settings.items()))].append(run)
    keys = [(method, dict(settings)) for method, settings in members]
    shared = [name for name in varying([s for _, s in keys]) if name.startswith(_OF_ANY_METHOD)]
    for (method, settings), own_runs in zip(keys, members.values(), strict=True):
        # What sets it apart from the method's other groups, and from other methods.
        telling = varying([s for m, s in keys if m == method])
        telling += [
            name for name in shared if settings.get(name) != _DEFAULTS_HIDDEN_IN_LABELS.get(name)
        ]
        telling += _FAULTS
        label = _label(method, {name: settings[name] for name in settings if name in telling})
        if any(group.label == label for group in groups):
            label += f" #{len(groups) + 1}"
        groups.append(Group(label, settings, own_runs))
    return groups


def by_weight(all_groups: Sequence[Group]) -> dict[str, list[Group]]:
    """The sets of groups that differ only in `minq_weight`, by label, the least weight first."""
    alike = collections.defaultdict(list)
    by_settings = [g for g in all_groups if not (g.runs[0].root and g.runs[0].root.is_one_method)]
    for group in sorted(by_settings, key=lambda group: group.weight):
        record = group.runs[0].record
        if record:
            others = sorted(item for item in group.settings.items() if item[0] != "minq_weight")
            alike[record.agent, str(others)].append(group)
    return {
        re.sub(r", minq_weight=[^,]*", "", members[-1].label): members
        for members in alike.values()
        if len(members) >= _MIN_WEIGHTS
    }


def by_data(all_groups: Sequence[Group]) -> dict[str, list[Group]]:
    """The sets of groups with the same data, by a name such as 'data (data_fraction=0.1)'."""
    differing = [name for name in varying([g.settings for g in all_groups]) if name in _OF_THE_DATA]
    alike = collections.defaultdict(list)
    for group in (group for group in all_groups if not group.is_external):
        details = ", ".join(f"{n.rpartition('.')[2]}={group.settings.get(n)}" for n in differing)
        alike[f"data ({details})" if details else "data"].append(group)
    return alike


def varying(all_settings: Sequence[dict[str, str]], *, or_absent: bool = False) -> list[str]:
    """The names that have two values, or else that some lack."""
    known = [settings for settings in all_settings if settings]
    names = sorted({name for settings in known for name in settings})
    return [n for n in names if len({s.get(n) for s in known if or_absent or n in s}) > 1]


def _label(method: str, shown: dict[str, str]) -> str:
    """A setting goes by the last part of its name, unless another has the same."""
    last_parts = [name.rpartition(".")[2] for name in shown]
    details = (
        f"{name if last_parts.count(short) > 1 else short}={value}"
        for (name, value), short in zip(shown.items(), last_parts, strict=True)
    )
    return ", ".join([method, *details])


def _name(run: Run) -> str:
    def letters(text: str) -> str:
        return re.sub(r"[-_+ ]|continuous", "", text.lower())

    name, variant = _method(run), run.root and run.root.name
    if variant and letters(variant) != letters(name):  # A sweep's qr_dqn stays QR-DQN.
        name = variant
    return f"{name} (demo)" if run.record and run.record.demo else name


def _method(run: Run) -> str:
    if not run.record:
        return f"{run.name} (original)".lstrip()
    agent, settings = run.record.agent, run.record.agent_settings
    known = {each.gin_name: each for each in registry.REGISTERED if issubclass(each, Agent)}
    name = known[agent].label_for(settings) if agent in known else agent
    if settings.get("minq_weight"):
        name = "CQL" if name == "QR-DQN" else f"{name} with CQL"
    return str(name)


def _settings(run: Run) -> dict[str, str]:
    """What makes a method, apart from its game and its draw of the data."""
    record, data = run.record, run.data
    if not record:
        return {}
    # The weight goes by its value, because it is what papers vary.
    published = {name for name in data.published if "min_q_weight" not in name} if data else ()
    settings = {
        # D4RL's tasks have their own configs, and together they are one method.
        name.removeprefix(f"{record.agent}."): "published" if name in published else _spelled(value)
        for name, value in record.method_settings().items()
        if name not in _OF_REPLICATES
    }
    # Faults of earlier releases, which keep a run apart from sound ones.
    if data and (data.reward_offset or data.began_on_early_rewards):
        settings["early_rewards"] = "True"
    has_two_roms = atari.find_game(run.game) and atari.Game(run.game).with_dataset_rom().rom_md5
    if has_two_roms and record.ignored_dataset_rom:
        settings["wrong_rom"] = "True"
    hashes = sorted(identity[:8] or "unknown" for identity in record.code.values())
    return settings | {
        "data_policy": str(data and data.policy),
        "folders_of_data": str(1 + len(data.mixed_with if data else ())),
        "games": _games(run.all_games),
        "offline_data": str(bool(record.offline_data)),
        "code": "+".join(hashes) or "built-in",
        "borrowed_weights": str(bool(record.initial_weights)),
    }


def _games(names: Sequence[str]) -> str:
    """Those that a network learned together. A long list goes by a hash."""
    if len(names) <= _MAX_GAMES_NAMED:
        return "+".join(sorted(names)) or "1"
    return f"{len(names)} ({zlib.crc32(str(sorted(names)).encode()):08x})"


def _spelled(value: Any) -> str:
    short = anonymous.without_paths(value)
    if str(short) != str(value):  # Two paths may end alike, and still set their runs apart.
        return f"{_spelled(short)} ({zlib.crc32(str(value).encode()):08x})"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return json.dumps(value, default=str) if isinstance(value, list | tuple) else str(value)
