"""What the states and actions of an imported table stand for."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class TableLayout:
    """A manifest, a checkpoint and an export each keep it.

    Attributes:
        features: the columns that make a state, in their order there.
        actions: the name of each action, by its number.
        allowed_column: the column that lists each row's allowed actions, if there is one. A state
            then ends with a 1 or a 0 for each action.
    """

    features: tuple[str, ...]
    actions: tuple[str, ...]
    allowed_column: str | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        features, actions = (tuple(map(str, fields[key])) for key in ("features", "actions"))
        return cls(features, actions, fields["allowed_column"] and str(fields["allowed_column"]))

    @property
    def state_names(self) -> tuple[str, ...]:
        """One for each number of a state."""
        if self.allowed_column is None:
            return self.features
        return (*self.features, *(f"{self.allowed_column}: {name}" for name in self.actions))

    def __str__(self) -> str:
        return f"({', '.join(self.state_names)[:120]}; actions {', '.join(self.actions)[:80]})"
