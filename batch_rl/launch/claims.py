"""Takes a job's run folders, and refuses those that another job began."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batch_rl.experiment import resuming, run_folder
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.launch import differences, records
from batch_rl.launch.jobs import BaseJob


@dataclasses.dataclass(frozen=True)
class Claim:
    """Each dictionary is by seed."""

    job: BaseJob
    base_dir: Path
    folders: dict[int, RunFolder]
    records: dict[int, dict[str, Any] | None]  # None for a run that begins now.
    starts: dict[int, resuming.Start]

    @property
    def seeds_in_words(self) -> str:
        return f"seed{'s' * (len(self.folders) > 1)} {', '.join(map(str, self.folders))}"

    @property
    def place_in_words(self) -> str:
        place = f"{self.base_dir}" + ", with a folder for each seed" * (
            not isinstance(self.job.seeds, int)
        )
        resume = f" (to resume: {run_folder.as_flag(self.base_dir)})"
        return place if self.job.base_dir else place + resume

    def write_records(
        self,
        data: dict[str, Any] | None,
        device: str,
        initial_weights: dict[str, str] | None = None,
    ) -> None:
        job = self.job
        for seed, folder in self.folders.items():
            if len(self.starts[seed].lines) < job.runner.num_iterations:
                record = records.make(job, seed, data, device, self.records[seed], initial_weights)
                folder.write_record(record, records.operative_config(job, seed))
                folder.keep_code(job.user_sources)


@contextlib.contextmanager
def claim(job: BaseJob) -> Iterator[Claim]:
    name = "demo_" * bool(job.demo) + (job.game.name if job.game else "run").lower()
    base_dir = job.base_dir or run_folder.create_under(Path("runs"), name.replace("/", "_"))
    claimed = Claim(job, base_dir, {}, {}, {})
    with contextlib.ExitStack() as locks:
        for seed, path in run_folder.paths_by_seed(base_dir, job.seeds).items():
            folder = claimed.folders[seed] = locks.enter_context(run_folder.claim(path))
            previous = claimed.records[seed] = folder.record_to_resume()
            if previous:
                found = differences.between(job, seed, previous)
                advice = differences.advice_for_command(found, folder)
                folder.refuse_if_any("settings", found.descriptions, advice)
            claimed.starts[seed] = resuming.find_start(folder, job.updates_through)
        yield claimed
