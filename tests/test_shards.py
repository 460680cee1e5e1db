"""Replay folders as users have them."""

import gzip
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import PONG, ROOT, read_array, set_row, write_array

from batch_rl import BatchRLError
from batch_rl.data import selection
from batch_rl.data.dataset import ReplayDataset

FRAMES = "$store$_observation_ckpt.2.gz"
ACTIONS = "$store$_action_ckpt.2.gz"
ENDS = "episode_end_indices_ckpt.2.gz"


def load(folder):
    return ReplayDataset(selection.select(folder), 0.99).describe()["shards"]


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def flip_a_bit(position):
    def damage(path):
        data = bytearray(path.read_bytes())
        data[position] ^= 1
        path.write_bytes(data)

    return damage


def claim_a_petabyte(path):
    with gzip.open(path, "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**12, 84, 84)}
        np.lib.format.write_array_header_1_0(file, header)


def pickled(content):
    return lambda path: path.write_bytes(gzip.compress(pickle.dumps(content)))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("code ran",)


def test_a_run_and_its_replay_logs_are_the_same_data():
    assert load(PONG) == load(PONG / "replay_logs")


def test_gaps_and_stray_files_change_nothing_else(pong_logs):
    for path in pong_logs.glob("*.1.gz"):
        path.unlink()
    for stray in (".DS_Store", f"._{FRAMES}", "$store$_observation_ckpt.7.gz_.gstmp"):
        (pong_logs / stray).write_text("?")
    assert load(pong_logs) == {number: s for number, s in load(PONG).items() if number != "1"}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (FRAMES, truncate, "is damaged"),
        (FRAMES, flip_a_bit(100_000), "is damaged"),
        (FRAMES, flip_a_bit(-6), "is damaged"),  # In the checksum itself.
        (FRAMES, claim_a_petabyte, "too small for its shape"),
        (FRAMES, lambda path: write_array(path, np.zeros((4000, 2, 2))), "not uint8 frames"),
        (ACTIONS, truncate, "is damaged"),
        (ACTIONS, lambda path: path.write_bytes(b""), "is damaged"),
        (ACTIONS, lambda path: path.write_text("<html>403 Forbidden</html>"), "is damaged"),
        (ACTIONS, lambda path: path.unlink(), "lacks"),
        (ACTIONS, lambda path: write_array(path, read_array(path)[:-1]), "has shape (3999,)"),
        (ACTIONS, lambda path: set_row(path, 17, -1), "holds -1 in row 17"),
        (ACTIONS, lambda path: write_array(path, np.full(4000, MakesAFolder())), "wrong type"),
        ("$store$_reward_ckpt.2.gz", lambda path: set_row(path, 5, np.nan), "nan in row 5"),
        ("$store$_terminal_ckpt.2.gz", lambda path: set_row(path, 5, 7), "7 in row 5"),
        (ENDS, pickled({MakesAFolder()}), "may hold only integers"),
        (ENDS, pickled({np.float64(3)}), "not integers"),
        (ENDS, pickled([3]), "not a pickled set"),
        (ENDS, pickled({4000}), "lists row 4000"),
    ],
)
def test_a_bad_file_is_named(pong_logs, name, damage, cause):
    damage(pong_logs / name)
    with pytest.raises(BatchRLError) as error:
        load(pong_logs)
    assert name in error.value.message
    assert cause in error.value.message
    assert not os.path.exists("code ran")


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("row", [300, np.int64(300), np.int32(300)])
def test_a_cut_removes_its_own_row_and_the_padding(pong_logs, row, protocol):
    (pong_logs / ENDS).write_bytes(gzip.compress(pickle.dumps({row}, protocol)))
    before, after = (selection.select(folder).parts[2].can_start for folder in (PONG, pong_logs))
    assert np.flatnonzero(before != after).tolist() == [300, 301, 302, 303]


def test_the_counting_script():
    script = [sys.executable, ROOT / "data_scripts/count_transitions.py", f"--replay_dir={PONG}"]
    assert subprocess.check_output(script, text=True).endswith("\n14,984 transitions\n")
