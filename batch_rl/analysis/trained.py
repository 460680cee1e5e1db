"""A checkpoint, with what its run recorded."""

import dataclasses
from pathlib import Path
from typing import Any

from batch_rl import _stored_networks
from batch_rl._stored_networks import Choice, Stored
from batch_rl.compat.tf1_checkpoints import Description
from batch_rl.data import folders
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.fixed_replay import FixedReplayQuantileAgent
from batch_rl.settings.base import Settings


@dataclasses.dataclass(frozen=True)
class Trained:
    stored: Stored
    folder: RunFolder
    record: dict[str, Any]  # Empty for the original's runs.

    def setting(self, owner: type[Settings], name: str) -> Any:
        """As the run had it. Where it did not record one, the default, which is the paper's."""
        bindings, default = self.record.get("bindings", {}), getattr(owner, name)
        return bindings.get(f"{owner._gin_name}.{name}", default)

    def agent_setting(self, name: str) -> Any:
        bindings, default = self.record.get("bindings", {}), getattr(FixedReplayQuantileAgent, name)
        return bindings.get(f"{self.record.get('agent')}.{name}", default)

    @property
    def facts(self) -> dict[str, Any]:
        position = self.stored.position
        return {
            "checkpoint": str(self.stored.path),
            "updates": position.updates if position else None,
            "demo": self.record.get("demo", False),
        }


def open_run(
    base_dir: folders.Location, checkpoint: Choice, description: dict[str, Any]
) -> Trained:
    path = _stored_networks.find(base_dir, "--base_dir", checkpoint)
    stored = _stored_networks.load(path, Description(**description))
    given = folders.local_path(base_dir, "--base_dir")
    # The checkpoint's own run comes first: a file may have been named.
    above = [p.parent for p in Path.absolute(path).parents[:2] if p.name == "checkpoints"]
    folder = RunFolder(above[0] if above else given if given.is_dir() else given.parent)
    if given.is_dir() and folder.path.samefile(given):
        folder = RunFolder(given)
    return Trained(stored, folder, folder.record() if folder.has_record else {})
