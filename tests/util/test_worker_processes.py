"""Worker processes."""

import itertools
import os

import pytest

from batch_rl import BatchRLError
from batch_rl.util import processes


def test_results_come_in_order_and_tasks_are_taken_as_needed():
    results = processes.starmap(pow, ((n, 2) for n in itertools.count()), 2)
    assert list(itertools.islice(results, 20)) == [n * n for n in range(20)]
    assert os.getpid() not in processes.starmap(os.getpid, [()] * 4, 2)


def test_a_workers_error_and_its_death_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(processes.starmap(divmod, [(1, 0)], 2))
    with pytest.raises(BatchRLError, match="exit code 7"):
        list(processes.starmap(os._exit, [(7,)], 2))
