"""`download --dataset`, from folders and from loopback."""

import hashlib
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import PUBLIC, continuous_flags, write_hdf5

from batch_rl.data.downloads import d4rl_datasets
from batch_rl.data.importers import d4rl_names

HOPPER, FILE = "hopper-medium-v2", "hopper_medium-v2.hdf5"
DOWNLOAD = "download", f"--dataset={HOPPER}"
MIRROR = "--source=https://huggingface.co/datasets/imone/D4RL/resolve/main"


@pytest.fixture(autouse=True)
def loopback_for_the_original_host(server, monkeypatch):
    monkeypatch.setattr(d4rl_datasets, "ORIGINAL_HOST", f"{server.url}/original")


@pytest.fixture(autouse=True)
def made_up_checksums(monkeypatch):
    monkeypatch.setattr(d4rl_datasets, "SHA256", dict(d4rl_datasets.SHA256))


def publish(path, name=HOPPER, sizes=(11, 3)):
    """Writes a file that counts as D4RL's own."""
    data = offer(path, sizes)
    d4rl_datasets.SHA256[name] = hashlib.sha256(data).hexdigest()
    return data


def offer(path, sizes=(11, 3), **other):
    """Writes a file in D4RL's layout, and gives its bytes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rng, flags = np.random.default_rng(0), np.arange(500) % 100 == 99
    arrays = {
        "observations": rng.normal(size=(500, sizes[0])),
        "actions": rng.uniform(-1, 1, (500, sizes[1])),
        "rewards": np.ones(500),
        "terminals": flags,
        "timeouts": np.zeros(500, bool),
    }
    return Path(write_hdf5(path, **arrays | other)).read_bytes()


@pytest.mark.parametrize(
    ("name", "path", "sizes"),
    [  # From D4RL's infos.py.
        (HOPPER, "gym_mujoco_v2/hopper_medium-v2.hdf5", (11, 3)),
        (
            "halfcheetah-medium-expert-v1",
            "gym_mujoco_v1/halfcheetah_medium_expert-v1.hdf5",
            (17, 6),
        ),
        ("walker2d-medium-replay-v0", "gym_mujoco/walker_mixed.hdf5", (17, 6)),
        (
            "antmaze-umaze-v0",
            "ant_maze_new/Ant_maze_u-maze_noisy_multistart_False_multigoal_False_sparse.hdf5",
            (29, 8),
        ),
        (
            "antmaze-medium-diverse-v2",
            "ant_maze_v2/Ant_maze_big-maze_noisy_multistart_True_multigoal_True_sparse_fixed.hdf5",
            (29, 8),
        ),
    ],
)
def test_the_originals_layout(as_json, tmp_path, name, path, sizes):
    data, target = publish(f"original/{path}", name, sizes), tmp_path / "d4rl" / Path(path).name
    facts = as_json("download", f"--dataset={name}")
    assert facts == {"dataset": name, "path": str(target), "bytes": len(data)}
    assert target.read_bytes() == data and os.listdir("d4rl") == [target.name]


@pytest.mark.parametrize("place", ["mirror", "mirror/gym_mujoco_v2"])
@pytest.mark.parametrize("over_http", [False, True])
def test_a_source_may_be_flat_or_have_sub_folders(succeed, server, place, over_http):
    data = publish(f"{place}/{FILE}")
    server.lists_folders, server.cuts[FILE] = False, [5000, 7000]
    source = f"{server.url}/mirror" if over_http else "mirror"
    succeed(*DOWNLOAD, f"--source={source}", "--output_dir=out/put")
    assert Path("out/put", FILE).read_bytes() == data


@pytest.mark.parametrize("dataset", [None, f"my data/{FILE}"])
def test_continuous_gives_the_command_that_fetches_its_file(succeed, failure, dataset):
    publish(f"original/gym_mujoco_v2/{FILE}")
    flags = *continuous_flags("run", dataset), f"--env_name={HOPPER}"
    succeed(*shlex.split(re.search("`batch-rl (download .*?)`", failure(*flags))[1]))
    assert "500 transitions: all rows, in 5 episode(s)" in succeed(*flags).out


@pytest.mark.parametrize(
    ("status", "cause"), [(404, "has neither"), (403, "Access denied"), (503, "HTTP 503")]
)
def test_a_host_that_fails_names_the_mirror(failure, server, status, cause):
    server.status = status
    said = failure(*DOWNLOAD)
    assert cause in said and "third party" in said and MIRROR in said.split()
    assert os.listdir("d4rl") == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("<html>Please sign in</html>"),
        lambda path: path.write_bytes(offer(path)[:-1]),
        lambda path: path.write_bytes(b""),
        lambda path: offer(path, rewards=np.zeros(500)),
    ],
)
def test_what_is_not_d4rls_file_never_takes_the_name(failure, server, damage):
    publish(FILE)
    damage(Path(FILE))
    said = failure(*DOWNLOAD, f"--source={server.url}")
    assert f"is not the D4RL file of {HOPPER}: its SHA-256" in said
    assert os.listdir("d4rl") == []


def test_a_whole_file_that_is_there_stays(succeed, server):
    own = publish(f"d4rl/{FILE}")
    offer(f"original/gym_mujoco_v2/{FILE}")
    assert "already there" in succeed(*DOWNLOAD).err
    assert Path("d4rl", FILE).read_bytes() == own and not server.sent


def test_a_damaged_file_is_set_aside_only_once_a_whole_one_has_come(succeed, failure):
    path = Path("d4rl", FILE)
    path.parent.mkdir()
    path.write_text("first")
    failure(*DOWNLOAD)
    assert path.read_text() == "first"

    data = publish(f"original/gym_mujoco_v2/{FILE}")
    assert f"{FILE}.old1" in succeed(*DOWNLOAD).err
    path.write_text("second")
    succeed(*DOWNLOAD)
    assert path.read_bytes() == data
    assert [Path(f"{path}.old{number}").read_text() for number in (1, 2)] == ["first", "second"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["download", "--dataset=hoper-medium-v2"], "Did you mean hopper-medium-v2?"),
        (["download", "--dataset=D4RL/door/human-v2"], "`minari download D4RL/door/human-v2`"),
        (["describe", "--dataset=D4RL/door/human-v2"], "`minari download D4RL/door/human-v2`"),
        (["continuous", "--dataset=mujoco/ant/simple-v0"], "minari download mujoco/ant/simple-v0"),
        (["import", "--source=atari/pong-v0", "--output_dir=a"], "minari download atari/pong-v0"),
        (["describe", f"--dataset={HOPPER}"], f"`batch-rl download --dataset={HOPPER}`"),
    ],
)
def test_a_name_that_is_not_here_says_how_to_get_it(failure, monkeypatch, arguments, message):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "minari")
    assert message in failure(*arguments)


def test_a_missing_file_is_not_taken_for_a_minari_id(failure):
    assert "minari download" not in failure("describe", f"--dataset=data/{FILE}")


def test_every_name_has_a_checksum():
    assert d4rl_datasets.SHA256.keys() == d4rl_names.FILE_NAMES.keys()


@pytest.mark.skipif(not PUBLIC.exists(), reason="It needs tensorflow-datasets' table.")
def test_the_checksums_are_those_of_tensorflow_datasets():
    table = (PUBLIC / "d4rl/checksums.tsv").read_text()  # Two of its rows share a line.
    published = dict(re.findall(r"offline_rl/(\S+)\t\d+\t(\w+)", table))
    for name, path in d4rl_names.PATHS_ON_HOST.items():
        assert d4rl_datasets.SHA256[name] == published[str(path)]
