"""The iteration loop: train, checkpoint, evaluate that checkpoint, write its line.

A line is made from its checkpoint alone, so a run that is killed between the two
writes the same line when it resumes.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Protocol

import numpy as np

from batch_rl import _console, _seeding
from batch_rl._errors import BatchRLError
from batch_rl.envs.evaluation import Evaluation
from batch_rl.experiment import checkpoints
from batch_rl.experiment.checkpoints import Checkpoint, Position
from batch_rl.experiment.interrupts import Interrupted, StopRequests
from batch_rl.experiment.metrics import Line, MetricsLog
from batch_rl.experiment.resuming import Start
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.learning.policies import GreedyPolicy

_SECONDS_PER_CALL = 0.25  # How long the trainer runs between looks at signals and the clock.


class Trainer(Protocol):
    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...

    def snapshot(self) -> dict[str, np.ndarray]: ...

    def begin_iteration(self, iteration: int, poll: Callable[[], None]) -> None: ...

    def advance(self, start: int, stop: int) -> list[dict[str, float]]: ...


@dataclasses.dataclass(frozen=True)
class Schedule:
    num_iterations: int
    updates_through: Callable[[int], int]  # The cumulative updates at an iteration's end.
    evaluation_interval: int
    checkpoint_seconds: float
    checkpoints_to_keep: int

    def evaluates(self, iteration: int) -> bool:
        number = iteration + 1
        return number % self.evaluation_interval == 0 or number == self.num_iterations


@dataclasses.dataclass
class IterationLoop:
    folder: RunFolder
    log: MetricsLog
    trainer: Trainer
    schedule: Schedule
    evaluation: Evaluation | None
    policy: dict[str, Any]  # The description that `GreedyPolicy` takes.
    seed: int
    demo: bool

    _position: Position = dataclasses.field(init=False, default_factory=Position)
    _saved_updates: int = dataclasses.field(init=False, default=0)
    _stop: StopRequests = dataclasses.field(init=False, default_factory=StopRequests)

    def run(self, start: Start) -> None:
        self._resume(start)
        with self._stop:
            for iteration in range(len(self.log.lines), self.schedule.num_iterations):
                if self._position.iteration < iteration:
                    self._position = Position(self._position.updates, iteration)
                label = f"Iteration {iteration + 1}/{self.schedule.num_iterations}"
                label += " (demo)" * self.demo
                self._train(label, until=self.schedule.updates_through(iteration))
                self._save()
                line = self._training_line() | self._evaluate(label)
                self.log.append(line | {"demo": self.demo})
                _console.report(f"{label}: {_summary(line)}")
                self._stop_if_asked()

    def _resume(self, start: Start) -> None:
        if start.checkpoint:
            self.trainer.restore(start.checkpoint.state)
            self._position = start.checkpoint.position
            self._saved_updates = self._position.updates
        self.log.rewrite(start.lines)

        if len(self.log.lines) >= self.schedule.num_iterations:
            _console.report(
                f"This run has finished {len(self.log.lines)} iteration(s). "
                "To go on, raise FixedReplayRunner.num_iterations."
            )
        elif start.checkpoint:
            _console.report(f"Resuming from update {self._saved_updates:,}.")

    def _train(self, label: str, until: int) -> None:
        position = self._position
        if position.updates < until:
            self.trainer.begin_iteration(position.iteration, self._stop_if_asked)
        total = position.iteration_updates + until - position.updates
        next_save = time.monotonic() + self.schedule.checkpoint_seconds
        per_call = 1
        with _console.progress(label, total, "updates", position.iteration_updates) as advance:
            while position.updates < until:
                self._stop_if_asked()
                if time.monotonic() >= next_save:
                    self._save()
                    next_save = time.monotonic() + self.schedule.checkpoint_seconds

                count = min(per_call, until - position.updates)
                started = time.perf_counter()
                for metrics in self.trainer.advance(position.updates, position.updates + count):
                    self._count_update(metrics)
                seconds = time.perf_counter() - started
                position.iteration_seconds += seconds
                per_call = max(1, int(count * _SECONDS_PER_CALL / seconds))
                advance(count)

    def _count_update(self, metrics: Mapping[str, float]) -> None:
        """Sums one update at a time, so that the sums do not depend on how calls were split."""
        position = self._position
        position.updates += 1
        position.iteration_updates += 1
        for name, value in metrics.items():
            if not math.isfinite(value):
                self._diverged(f"{name} is {value}")
            position.metric_sums[name] = position.metric_sums.get(name, 0.0) + value

    def _save(self) -> None:
        if self._position.updates == self._saved_updates:
            return
        state = self.trainer.snapshot()
        for name, array in state.items():
            if not np.isfinite(array).all():  # The loss would show it only an update later.
                self._diverged(f"{name} is not finite")
        checkpoint = Checkpoint(state, self._position, self.policy, self.demo)
        checkpoints.save(self.folder.checkpoints, checkpoint, self.schedule.checkpoints_to_keep)
        self._saved_updates = self._position.updates

    def _training_line(self) -> Line:
        position = self._position
        count = position.iteration_updates
        return {
            "iteration": position.iteration,
            "updates": position.updates,
            "updates_per_second": count / position.iteration_seconds,
            **{name: total / count for name, total in position.metric_sums.items()},
        }

    def _evaluate(self, label: str) -> Line:
        iteration = self._position.iteration
        if self.evaluation is None or not self.schedule.evaluates(iteration):
            return {}
        policy = GreedyPolicy(self.policy, self.trainer.snapshot())
        rng = _seeding.generator(self.seed, _seeding.Purpose.EVALUATION, iteration)
        with _console.progress(f"{label}, evaluating", self.evaluation.min_steps, "steps") as bar:

            def on_steps(count: int) -> None:
                self._stop_if_asked()
                bar(count)

            scores = self.evaluation.run(policy.act, rng, on_steps)
        return {
            "eval_average_return": statistics.fmean(scores.returns),
            "eval_episode_returns": scores.returns,
            "eval_episode_lengths": scores.lengths,
        }

    def _stop_if_asked(self) -> None:
        if received := self._stop.received:
            self._save()
            raise Interrupted(
                f"Stopped by {received.name} at update {self._saved_updates:,}, with nothing lost. "
                f"To resume, run the same command with {self.folder.as_flag()}",
                received,
            )

    def _diverged(self, symptom: str) -> NoReturn:
        saved = checkpoints.paths(self.folder.checkpoints)
        raise BatchRLError(
            f"Training diverged at update {self._position.updates:,}: {symptom}. "
            + (f"The last good checkpoint is {saved[-1]}." if saved else "Nothing was saved.")
            + " Try a lower learning rate, in a new --base_dir."
        )


def _summary(line: Line) -> str:
    parts = [f"{line['updates']:,} updates ({line['updates_per_second']:.1f}/s)"]
    parts += [f"{k} {v:.4g}" for k, v in line.items() if k.endswith("_loss") or k == "dataset_q"]
    if returns := line.get("eval_episode_returns"):
        parts.append(f"return {line['eval_average_return']:.1f} ({len(returns)} episodes)")
    return ", ".join(parts)
