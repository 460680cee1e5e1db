"""Runs `batch-rl describe`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from absl import flags

from batch_rl.analysis import data_plots
from batch_rl.cli import _written
from batch_rl.data import description
from batch_rl.data.data_record import RECORDED_ANEW
from batch_rl.data.importers import sources, steps_description
from batch_rl.data.importers.logs import Reading
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.shards import replay as replays
from batch_rl.data.shards import verification
from batch_rl.data.subsets import selection
from batch_rl.envs import emulator_check
from batch_rl.util import console, folders
from batch_rl.util.errors import UsageError

_MAX_ACTIONS_SHOWN = 32
_BAR_WIDTH = 30


def run(values: flags.FlagValues) -> None:
    locations = [text for text in (values.replay_dir, values.dataset) if text and text.strip()]
    if len(locations) != 1:
        raise UsageError(
            "--replay_dir needs a value, or else --dataset. See batch-rl describe --help."
        )
    if values.game is not None and not values.check_emulator:
        raise UsageError("--game is for --check_emulator. Pass both, or neither.")
    if values.dataset or sources.is_importable(locations[0]):
        return _describe_steps(locations[0], values)
    sheet, plot = (_image_path(values, flag) for flag in ("contact_sheet", "returns_plot"))
    replay = replays.at(values.replay_dir)
    subset = selection.resolve(replay, values.fraction, values.rule, values.seed)
    if values.verify:
        verification.verify(replay)
    rows = selection.select(replay, subset)
    facts = description.describe(rows) | {"verified": values.verify}
    sections = [_overview(facts, rows), _actions(facts), _shards(facts)]
    if values.check_emulator:
        finding = emulator_check.of_rows(rows, values.game)
        facts["emulator"] = dataclasses.asdict(finding)
        sections.append(console.aligned(finding.in_words()))
    if sheet or plot:
        if sheet:
            data_plots.draw_contact_sheet(sheet, rows)
        if plot:
            data_plots.draw_returns(plot, facts)
        console.note(f"Drew {' and '.join(str(path) for path in (sheet, plot) if path)}.")
    console.report(json.dumps(facts) if values.json else "\n\n".join(sections))


def _describe_steps(location: str, values: flags.FlagValues) -> None:
    for flag in ("fraction", "rule", "seed", "contact_sheet", "check_emulator"):
        if values[flag].present:
            raise UsageError(f"--{flag} is for shards, and {location} holds none.")
    plot = _image_path(values, "returns_plot")
    parts = list(sources.read(location, Reading(values.time_limit, last_row="next_state")).values())
    facts = steps_description.describe(parts)
    if all(part.log.recording.get("is_recorded_anew") for part in parts):
        facts["format"] += f", {RECORDED_ANEW}"
    if plot:
        data_plots.draw_episodes(plot, facts["returns"])
        console.note(f"Drew {plot}.")
    if values.json:
        return console.report(json.dumps({"dataset": sources.address(location), **facts}))
    lines = {
        "Dataset": f"{location} ({facts['format']})",
        "Steps": "{steps:,}, of which {transitions:,} are transitions".format(**facts),
        "Episodes": "{episodes:,}, of up to {longest_episode:,} steps; {game_overs:,} end in a "
        "termination".format(**facts),
        "Return": f"{facts['mean_return']:,.1f} ({min(facts['returns']):,.1f} to "
        f"{max(facts['returns']):,.1f})",
        "Observations": ObservationSpec.of_frames(facts["observation_shape"]),
        "Probabilities": "recorded" if facts["has_probabilities"] else "not recorded",
    }
    if "action_size" in facts:
        least, most = min(facts["action_least"]), max(facts["action_most"])
        lines["Actions"] = f"vectors of {facts['action_size']}, from {least:,.4g} to {most:,.4g}"
    histogram = [_actions(facts)] if "action_histogram" in facts else []
    console.report("\n\n".join([console.aligned(lines), *histogram]))


def _image_path(values: flags.FlagValues, flag: str) -> Path | None:
    text = values[flag].value
    return None if text is None else folders.file_to_write(text, f"--{flag}", folders.IMAGES)


def _overview(facts: dict[str, Any], rows: selection.Selection) -> str:
    ignored = facts["ignored_files"]
    lines = {
        "Folder": facts["folder"],
        "Source": facts["source"],
        "Shards": facts["shards"],
        "Rows": f"{facts['rows']:,}: {rows.in_words}",
        "Transitions": f"{facts['transitions']:,} (the rows that may be sampled)",
        "Episodes": f"{facts['episodes']:,}, of which {facts['whole_episodes']:,} are whole",
        "Raw return": facts["raw_returns"] and _written.returns_in_words(facts["raw_returns"]),
        "Frames": f"{rows.spec}, {facts['raw_frame_bytes'] / 1e9:,.2f} GB raw",
        "Memory": f"about {facts['training_memory_bytes'] / 1e9:,.1f} GB to train on all of it",
        "Ignored": ignored and f"{len(ignored)} other file(s), such as {ignored[0]!r}",
        "Verified": "every byte" if facts["verified"] else "no (--verify reads every byte)",
    }
    return console.aligned({name: text for name, text in lines.items() if text})


def _actions(facts: dict[str, Any]) -> str:
    counts = facts["action_histogram"]
    lines = ["action  transitions   fraction"]
    for action, count in enumerate(counts[:_MAX_ACTIONS_SHOWN]):
        bar = "#" * round(_BAR_WIDTH * count / max(counts))
        lines.append(f"{action:>6} {count:>12,} {count / sum(counts):>7.1%}  {bar}".rstrip())
    if len(counts) > _MAX_ACTIONS_SHOWN:
        lines.append(f"and {len(counts) - _MAX_ACTIONS_SHOWN:,} more, which --json lists")
    return "\n".join(lines)


def _shards(facts: dict[str, Any]) -> str:
    kind = "clipped" if facts["returns_are_clipped"] else "raw"
    lines = [f" shard       rows  transitions  episodes  {kind} return: mean (least to most)"]
    for shard in facts["by_shard"]:
        summary = "no whole episode"
        returns = shard["returns"]
        if returns:
            summary = f"{shard['mean_return']:.1f} ({min(returns):g} to {max(returns):g})"
        counts = "{shard:>6} {rows:>10,} {transitions:>12,} {episodes:>9,}".format(**shard)
        lines.append(f"{counts}  {summary}")
    return "\n".join(lines)
