"""What a run notes about a dataset, and whether two such notes are of the same data."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath

import pydantic

RECORDED_ANEW = "recorded anew"  # The `policy` of a D4RL set that was made again here.
_CONTENTS = ("frames", "first frames", "actions", "rewards")  # The others vary with the settings.


class ShardRecord(pydantic.BaseModel):
    rows: int
    transitions: int
    crc32: dict[str, int]  # By column. "frames" is absent if not all were read.

    def changed_columns(self, other: "ShardRecord") -> list[str]:
        changed = [name for name, crc in other.crc32.items() if self.crc32.get(name, crc) != crc]
        return [name for name in changed if name != "first frames" or "frames" not in changed]


class DataRecord(pydantic.BaseModel, extra="allow"):
    """`data` in `run.json`. A key that a run did not write has its default here."""

    folder: str
    transitions: int
    policy: str | None = None  # The behaviour policy, if a recording names it.
    mean_return: float | None = None  # Of the whole episodes.
    returns_are_clipped: bool = False
    recorder_return: float | None = None  # The greedy score of the agent that recorded it.
    set_up: str | None = None  # A hash of that agent's settings.
    mixed_with: list["DataRecord"] = []  # The other datasets of a mixture.
    rule: str | None = None  # These three are its subset.
    fraction: float | None = None
    seed: int | None = None

    # For shards.
    rows: int | None = None
    observation_shape: tuple[int, ...] = ()
    num_actions: int | None = None
    shards: dict[str, ShardRecord] = {}  # By number. They do not depend on where the files lie.
    uses_last_steps: bool = False  # See `Columns.transition_starts`.
    reward_offset: int | None = None  # 0 if the rewards were aligned when they were read.
    began_on_early_rewards: bool = False

    # In a run of several games.
    game: str | None = None
    rom_md5: str | None = None

    # For continuous actions.
    format: str | None = None
    time_limit: int | None = None
    crc32: dict[str, int] = {}  # By array.
    published: tuple[str, ...] = ()  # The settings that a D4RL name chose.
    simulator_version: int | None = None

    @staticmethod
    def of_mixture(records: Sequence["DataRecord"]) -> "DataRecord":
        first, *others = records
        return first.model_copy(update={"mixed_with": others}) if others else first

    def differences(self, now: "DataRecord", ignored: Collection[str] = ()) -> list[str]:
        """Says how the transitions differ from these. `ignored` names columns of the shards."""
        found = [
            f"{name} differs" for name, crc in now.crc32.items() if self.crc32.get(name) != crc
        ]
        if self.num_actions != now.num_actions:
            found.append(f"it had {self.num_actions} actions, and now has {now.num_actions}")
        if self.rom_md5 != now.rom_md5:
            found.append(f"{self.game} was played on another ROM")
        if len(self.mixed_with) != len(now.mixed_with):
            had, has = 1 + len(self.mixed_with), 1 + len(now.mixed_with)
            found.append(f"it had {had} folder(s) of data, and now has {has}")
        else:
            for then, today in zip(self.mixed_with, now.mixed_with, strict=True):
                if then.differences(today):
                    found.append(f"{today.folder} holds other data than {then.folder} did")
        return [*found, *self.shard_differences(now, ignored)]

    def shard_differences(self, now: "DataRecord", ignored: Collection[str] = ()) -> Iterator[str]:
        if now.shards and not self.shards:  # See `record.py`. The cache names it by its contents.
            if PurePath(self.folder).parent.name != PurePath(now.folder).parent.name:
                yield "the file's contents differ"
            return
        if self.uses_last_steps != now.uses_last_steps:  # 3a9ef30 left out a shard's last steps.
            ignored = [*ignored, "transition starts"]
        for number in sorted(self.shards.keys() | now.shards.keys(), key=int):
            before, after = self.shards.get(number), now.shards.get(number)
            if after is None:
                yield f"shard {number} is missing"
            elif before is None:
                yield f"shard {number} is new"
            elif before.rows != after.rows:
                yield f"shard {number} gave {before.rows:,} rows, and now gives {after.rows:,}"
            else:
                changed = [name for name in before.changed_columns(after) if name not in ignored]
                if changed:
                    yield f"shard {number} has other {', '.join(changed)}"

    def has_same_rows(self, other: "DataRecord") -> bool:
        """Whether the frames, actions and rewards are the same. It ignores `mixed_with`."""
        if self.crc32 != other.crc32 or self.shards.keys() != other.shards.keys():
            return False
        return not any(
            name in _CONTENTS
            for number, shard in self.shards.items()
            for name in shard.changed_columns(other.shards[number])
        )
