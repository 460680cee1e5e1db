"""A checkpoint, with what its run recorded."""

import dataclasses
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
    # From the checkpoint, since a file of any run may have been named.
    holder = path.parent if path.parent.name else path.absolute().parent
    folder = RunFolder(holder.parent if holder.name.endswith("checkpoints") else holder)
    return Trained(stored, folder, folder.record() if folder.has_record else {})
