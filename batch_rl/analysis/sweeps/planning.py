"""Checks every job before any starts, and finds out how far each has come."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from batch_rl import _console
from batch_rl._errors import BatchRLError
from batch_rl.analysis.sweeps.grid import Cell, Config
from batch_rl.data import supply
from batch_rl.data.replay import Replay
from batch_rl.data.rules import Share
from batch_rl.experiment import metrics
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.fixed_replay import _configure, _data
from batch_rl.fixed_replay._job import Job as Training
from batch_rl.launch import records


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    folder: Path
    replay_dir: str | None  # None for the demo.
    cell: Cell
    training: Training  # Its settings.

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def flags(self) -> list[str]:
        """Of `batch-rl train`."""
        data = [f"--replay_dir={self.replay_dir}"] if self.replay_dir else []
        own = [f"--seed={self.cell.seed}", f"--base_dir={self.folder}"]
        return [*self.cell.config.flags, *data, *own]

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    @property
    def num_iterations(self) -> int:
        return self.training.runner.num_iterations

    def lines(self) -> list[metrics.Line]:
        return metrics.read(RunFolder(self.folder).metrics)


def plan(cells: Sequence[Cell], base_dir: Path, data_dir: str | None) -> list[Job]:
    trainings: dict[Config, Training] = {}
    jobs = []
    with _gin_set_aside(), _each_note_once():
        for cell in cells:
            replay_dir = data_dir and "/".join([data_dir.rstrip("/"), *cell.data])
            if cell.config not in trainings:
                trainings[cell.config] = configure(cell.config, replay_dir, cell.name)
            job = Job(base_dir / cell.name, replay_dir, cell, trainings[cell.config])
            _check_against_earlier_run(job)
            jobs.append(job)
    return jobs


def configure(config: Config, replay_dir: str | None, name: str) -> Training:
    gin.clear_config()
    try:
        return _configure.job_from_flags(**config._asdict(), replay_dir=replay_dir)
    except BatchRLError as error:
        raise BatchRLError(f"{name}: {error.message}") from None


def data_problems(jobs: Sequence[Job]) -> Iterator[str]:
    """Of local folders, whose listing costs nothing."""
    for folder in sorted(
        {j.replay_dir for j in jobs if j.replay_dir and "://" not in j.replay_dir}
    ):
        try:
            Replay(folder)
        except BatchRLError as error:
            yield error.message


def _check_against_earlier_run(job: Job) -> None:
    """Else a finished run of other settings would pass for this job."""
    folder = RunFolder(job.folder)
    if previous := folder.record_to_resume():
        asked, data = job.training.buffer, previous["data"]
        if not data:
            folder.refuse_if_any("settings", [f"its agent was {previous['agent']}"])
        # What the bindings leave open, the run took from its data.
        share = Share(
            asked.data_fraction or _fraction_held(job.replay_dir, data["fraction"]),
            asked.data_rule or data["rule"],
            data["seed"]
            if asked.data_seed is None or data["rule"] != "episodes"
            else asked.data_seed,
        )
        training = job.training.with_share(share)
        if shape := data.get("observation_shape"):
            training = training.for_observations(shape)
        differences = records.setting_differences(training, job.cell.seed, previous)
        folder.refuse_if_any("settings", list(differences))
        if job.replay_dir and _is_other_data(training, job.replay_dir, data):
            folder.refuse_if_any("data", [f"it was {data['folder']}, and is now {job.replay_dir}"])


def _is_other_data(training: Training, replay_dir: str, recorded: dict[str, Any]) -> bool:
    try:
        if Replay(replay_dir).folder.address == recorded["folder"]:
            return False
    except BatchRLError:  # Finished runs need no data.
        return False
    rows = _data.select(dataclasses.replace(training, replay_dir=replay_dir)).rows
    return not supply.has_the_columns_of(rows, recorded)


def _fraction_held(replay_dir: str | None, if_gone: float) -> float:
    try:
        return Replay(replay_dir).share.fraction if replay_dir else 1.0
    except BatchRLError:  # Finished runs need no data.
        return if_gone


@contextlib.contextmanager
def _gin_set_aside() -> Iterator[None]:
    """The caller's bindings do not reach the jobs, and are there again afterwards."""
    callers = gin.config_str()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        gin.parse_config(callers)


@contextlib.contextmanager
def _each_note_once() -> Iterator[None]:
    with contextlib.redirect_stderr(io.StringIO()) as notes:
        yield
    for line in dict.fromkeys(notes.getvalue().splitlines()):
        _console.note(line)
