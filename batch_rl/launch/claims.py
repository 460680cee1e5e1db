"""Takes a job's run folders, and refuses those that another job began."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batch_rl.envs import atari
from batch_rl.envs.games import Game
from batch_rl.experiment import resuming, run_folder
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.launch import differences, records
from batch_rl.launch.jobs import AnyJob


@dataclasses.dataclass(frozen=True)
class Claim:
    """The run folders that a job holds, and what they contain. Each dictionary is by seed."""

    job: AnyJob
    base_dir: Path
    folders: dict[int, RunFolder]
    records: dict[int, dict[str, Any] | None]  # None for a run that begins now.
    starts: dict[int, resuming.Start]

    @property
    def seeds_in_words(self) -> str:
        noun = "seeds" if len(self.folders) > 1 else "seed"
        return f"{noun} {', '.join(map(str, self.folders))}"

    @property
    def place_in_words(self) -> str:
        words = str(self.base_dir)
        if not isinstance(self.job.seeds, int):
            words += ", with a folder for each seed"
        if not self.job.base_dir:
            words += f" (to resume: {run_folder.as_flag(self.base_dir)})"
        return words

    def prefix(self, seed: int) -> str:
        """Begins a run's messages, where several runs share the screen."""
        return f"Seed {seed}: " if len(self.folders) > 1 else ""

    def write_records(
        self,
        game: Game | None,
        data: dict[str, Any] | None,
        device: str,
        initial_weights: dict[str, str] | None = None,
        offline_data: dict[str, Any] | None = None,
    ) -> None:
        job = self.job
        for seed, folder in self.folders.items():
            if len(self.starts[seed].lines) < job.runner.num_iterations:
                record = records.make(job, seed, data, device, self.records[seed], initial_weights)
                if isinstance(game, atari.Game):
                    record |= records.rom(game, self.records[seed], len(self.starts[seed].lines))
                if offline_data:
                    record["offline_data"] = offline_data
                folder.write_record(record, records.operative_config(job, seed))
                folder.keep_code(job.user_sources | job.imported_sources)


@contextlib.contextmanager
def claim(job: AnyJob) -> Iterator[Claim]:
    base_dir = job.base_dir or run_folder.create_under(Path("runs"), _folder_name(job))
    claimed = Claim(job, base_dir, {}, {}, {})
    with contextlib.ExitStack() as locks:
        for seed, path in run_folder.paths_by_seed(base_dir, job.seeds).items():
            folder = claimed.folders[seed] = locks.enter_context(run_folder.claim(path))
            previous = claimed.records[seed] = folder.record_to_resume()
            if previous:
                differences.refuse_any(job, seed, folder, previous)
            claimed.starts[seed] = resuming.find_start(folder, job.end_of_iteration)
        yield claimed


def _folder_name(job: AnyJob) -> str:
    name = job.game.name.lower().replace("/", "_") if job.game else "run"
    return f"demo_{name}" if job.is_demo else name
