"""Replay folders as users have them."""

import gzip
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PONG, files_of, fingerprint, read_array, rows_of, set_row, truncate, write_array

from batch_rl import BatchRLError

FRAMES = "$store$_observation_ckpt.2.gz"
ACTIONS = "$store$_action_ckpt.2.gz"
ENDS = "episode_end_indices_ckpt.2.gz"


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
    assert fingerprint(PONG) == fingerprint(PONG / "replay_logs")


def test_gaps_and_stray_files_change_nothing_else(pong_logs):
    for path in pong_logs.glob("*.1.gz"):
        path.unlink()
    for stray in (".DS_Store", f"._{FRAMES}"):
        (pong_logs / stray).write_text("?")
    assert fingerprint(pong_logs) == {
        number: s for number, s in fingerprint(PONG).items() if number != "1"
    }
    (pong_logs / "$store$_observation_ckpt.7.gz_.gstmp").write_text("?")
    with pytest.raises(BatchRLError, match=r"Shard\(s\) 7 .* cannot be read"):
        fingerprint(pong_logs)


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
def test_a_bad_file_is_named(pong_logs, failure, name, damage, cause):
    damage(pong_logs / name)
    with pytest.raises(BatchRLError) as error:
        fingerprint(pong_logs)
    assert name in error.value.message
    assert cause in error.value.message
    assert name in failure("describe", f"--replay_dir={pong_logs}", "--verify")
    assert not os.path.exists("code ran")


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("row", [300, np.int64(300), np.int32(300)])
def test_a_cut_removes_its_own_row_and_the_padding(pong_logs, row, protocol):
    (pong_logs / ENDS).write_bytes(gzip.compress(pickle.dumps({row}, protocol)))
    before, after = (rows_of(folder).parts[2].can_start for folder in (PONG, pong_logs))
    assert np.flatnonzero(before != after).tolist() == [300, 301, 302, 303]


def test_an_odd_path_and_a_read_only_folder_are_read_and_left_alone(as_json):
    folder = shutil.copytree(PONG, "mes données, 2 [old]/$1")
    (Path(folder) / "replay_logs/_cumulative_discount_vector_ckpt.0.gz").write_text("?")
    before = files_of(folder)
    for path in (folder, *Path(folder).rglob("*")):
        os.chmod(path, 0o555)
    assert fingerprint(folder) == fingerprint(PONG)
    as_json("subset", f"--replay_dir={folder}", "--output_dir=à, b", "--fraction=0.1")
    assert fingerprint("à, b") == fingerprint(PONG, 0.1)
    assert files_of(folder) == before


def test_fifty_one_shards_come_in_the_order_of_their_numbers(pong_logs):
    for number in range(4, 51):
        for path in pong_logs.glob("*.3.gz"):
            path.with_name(path.name.replace(".3.", f".{number}.")).hardlink_to(path)
    assert [part.shard.number for part in rows_of(pong_logs).parts] == list(range(51))


@pytest.mark.parametrize("lists_folders", [True, False])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_web_server_that_cuts_connections(server, lists_folders, has_ranges):
    shutil.copytree(PONG, "my Pong/1")
    server.lists_folders, server.has_ranges = lists_folders, has_ranges
    server.cuts[FRAMES] = [10, None, 50_000, None, 90_000]
    assert fingerprint(f"{server.url}/my%20Pong/1", 0.5) == fingerprint(PONG, 0.5)
    assert len(server.cuts[FRAMES]) < 3


def test_a_run_inside_a_zip_file():
    archive = shutil.make_archive("pong", "zip", PONG.parent)
    assert fingerprint(f"zip://1::file://{archive}", 0.1) == fingerprint(PONG, 0.1)


def test_a_password_in_a_url_is_never_shown_or_kept(server, command, pong_logs):
    url = server.url.replace("//", "//me:secret@")
    result = command("subset", f"--replay_dir={url}/data", "--output_dir=sub", "--fraction=0.1")
    assert result.code == 0
    assert "secret" not in result.out + Path("sub/replay_logs/manifest.json").read_text()
    assert "secret" not in command("describe", f"--replay_dir={url}/nothing").err
