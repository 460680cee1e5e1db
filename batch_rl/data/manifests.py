"""`manifest.json`: where shards that we wrote came from, and what share of their run they are."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from batch_rl import _files
from batch_rl._errors import BatchRLError
from batch_rl.data.folders import Folder
from batch_rl.data.rules import RULES, Share

FORMAT = "batch_rl.replay"
FORMAT_VERSION = 2  # Version 1 had neither recordings nor vectors.
FILE_NAME = "manifest.json"


@dataclasses.dataclass
class Entry:
    """One shard."""

    rows: int
    transitions: int
    sha256: dict[str, str]  # By file name.
    # Under the `episodes` rule, the rows and the rank of each episode, in their order here.
    episodes: list[list[int]] = dataclasses.field(default_factory=list)
    continues: bool = False  # The shard before, by way of the row under its cursor.
    # In a recording: who played, each episode's raw return, and the episodes that its end cut.
    policy: str | None = None
    returns: list[float] = dataclasses.field(default_factory=list)
    unfinished: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Manifest:
    source: str
    share: Share = dataclasses.field(default_factory=Share)
    original_rows: dict[int, int] = dataclasses.field(default_factory=dict)  # By shard.
    shards: dict[int, Entry] = dataclasses.field(default_factory=dict)
    is_own_data: bool = False  # From a user's episodes, and so perhaps of no Atari game.
    num_actions: int | None = None  # If it was stated.
    rewards_are_clipped: bool = True
    complete: bool = True
    recording: dict[str, Any] | None = None  # The game, the policy and the seed, if we played.

    def returns_of_whole_episodes(self) -> list[float]:
        """Raw. Only a recording has them."""
        return [
            float(score)
            for _, entry in sorted(self.shards.items())
            for i, score in enumerate(entry.returns)
            if i not in entry.unfinished
        ]

    def summary(self) -> dict[str, Any]:
        return {
            "source": self.source,
            **dataclasses.asdict(self.share),
            "rows": sum(entry.rows for entry in self.shards.values()),
            "transitions": sum(entry.transitions for entry in self.shards.values()),
        }

    def write(self, folder: Path) -> None:
        fields = dataclasses.asdict(self)
        del fields["share"]
        fields["shards"] = dict(sorted(fields["shards"].items()))
        record = {"format": FORMAT, "format_version": FORMAT_VERSION, **self.summary(), **fields}
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()]
        _files.write_text(folder / FILE_NAME, "{\n" + ",\n".join(lines) + "\n}\n")


def read(folder: Folder) -> Manifest | None:
    """None if the file is another program's."""
    with folder.open(FILE_NAME) as file:
        text = file.read()
    try:
        record = json.loads(text)
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            return None
        _files.check_format(record, FORMAT_VERSION, f"{folder}/{FILE_NAME}")
        return _from_record(record)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BatchRLError(f"{folder}/{FILE_NAME} is damaged ({error}).") from error


def _from_record(record: dict[str, Any]) -> Manifest:
    share = Share(float(record["fraction"]), record["rule"], int(record["seed"]))
    if share.rule not in RULES or not 0 < share.fraction <= 1:
        raise ValueError(f"rule {share.rule!r}, fraction {share.fraction}")
    manifest = Manifest(
        source=str(record["source"]),
        share=share,
        original_rows={int(k): int(rows) for k, rows in record["original_rows"].items()},
        shards={int(number): Entry(**entry) for number, entry in record["shards"].items()},
        is_own_data=bool(record["is_own_data"]),
        num_actions=record["num_actions"] and int(record["num_actions"]),
        rewards_are_clipped=bool(record["rewards_are_clipped"]),
        complete=bool(record["complete"]),
        recording=record.get("recording") and dict(record["recording"]),
    )
    manifest.returns_of_whole_episodes()  # Raises if they are not numbers.
    if unknown := manifest.shards.keys() - manifest.original_rows.keys():
        raise ValueError(f"original_rows lacks shard {min(unknown)}")
    return manifest
