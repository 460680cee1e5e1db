"""`logs/log_N`: Dopamine's cumulative pickles, which its plotting tools read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from dopamine.discrete_domains.iteration_statistics import IterationStatistics
from dopamine.discrete_domains.logger import Logger

from batch_rl.compat import dopamine_pickles
from batch_rl.util.errors import BatchRLError

_LOGS_KEPT = 4
_EVALUATION_KEYS = ("eval_episode_returns", "eval_episode_lengths", "eval_average_return")


class DopamineLogs:
    def __init__(self, base_dir: Path) -> None:
        self._folder = base_dir.absolute() / "logs"  # TensorFlow reads 'a://b' as a URL.
        self._logger = Logger(str(self._folder), _LOGS_KEPT)

    def rewrite(self, lines: Sequence[dict[str, Any]]) -> None:
        for path in dopamine_pickles.paths(self._folder.parent):
            path.unlink()
        self._logger.data.clear()
        for line in lines[:-_LOGS_KEPT]:
            self._remember(line)
        for line in lines[-_LOGS_KEPT:]:
            self.append(line)

    def append(self, line: dict[str, Any]) -> None:
        self._remember(line)
        try:
            self._logger.log_to_file("log", line["iteration"])
        except tf.errors.OpError as error:  # Its error for a full disk is that for full memory.
            raise BatchRLError(f"{self._folder} cannot be written: {error.message}") from error

    def _remember(self, line: dict[str, Any]) -> None:
        statistics = IterationStatistics()
        # Dopamine's tools expect these keys in every iteration, evaluated or not.
        statistics.data_lists = {key: [] for key in _EVALUATION_KEYS}
        if "steps" in line:
            statistics.data_lists |= {key.replace("eval", "train"): [] for key in _EVALUATION_KEYS}
        for key, values in line.items():
            for value in values if isinstance(values, list) else [values]:
                statistics.append({key: value})
        self._logger[f"iteration_{line['iteration']}"] = statistics.data_lists
