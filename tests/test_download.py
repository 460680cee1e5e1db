"""`batch-rl download`, from a folder and from loopback. TensorFlow writes the episode files."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import oracle
import pytest
import tensorflow as tf
from helpers import PONG, assert_same_episodes, files_of, fingerprint, rows_of, truncate

from batch_rl.data import ReplayReader, rl_unplugged

OUTPUT = Path("data/Pong/1")
NAMES = [f"run_1-{number:05d}-of-00003" for number in range(3)]


def example(episode, **replaced):
    def floats(values):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))

    def ints(values):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    pictures = [tf.io.encode_png(frame[..., None]).numpy() for frame in episode.frames]
    discounts = [1.0] * (len(pictures) - 1) + [float(not episode.game_over)]
    features = {
        "observations": tf.train.Feature(
            bytes_list=tf.train.BytesList(value=replaced.get("pictures", pictures))
        ),
        "actions": ints(replaced.get("actions", episode.actions)),
        "clipped_rewards": floats(episode.rewards),
        "unclipped_rewards": floats(100 * episode.rewards),
        "discounts": floats(discounts),
        "episode_idx": ints([7]),
        "episode_return": floats([0.0]),
    }
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def publish(name, records):
    path = Path("bucket/Pong", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.fixture
def episodes():
    """Twelve, four to a file."""
    made = oracle.random_episodes([(8 + i, i % 3 > 0) for i in range(12)], (84, 84))
    for number, name in enumerate(NAMES):
        publish(name, map(example, made[4 * number : 4 * number + 4]))
    return made


def download(source, *flags):
    return ["download", "--game=Pong", "--run=1", f"--source={source}", *flags]


def test_episode_files_become_shards_that_dopamine_reads(as_json, episodes):
    result = as_json(*download("bucket"))
    assert_same_episodes(ReplayReader(OUTPUT).episodes(), episodes)
    buffers = [oracle.loaded(OUTPUT / "replay_logs", number, (84, 84)) for number in range(3)]
    assert result["transitions"] == sum(len(oracle.valid_rows(buffer)) for buffer in buffers)
    assert buffers[0]._store["terminal"].sum() == 2


@pytest.mark.parametrize("has_ranges", [True, False])
def test_cuts_and_passing_failures_change_nothing(as_json, server, episodes, has_ranges):
    server.has_ranges = has_ranges
    server.cuts = {NAMES[0]: [0, 70_000, 150_000], NAMES[2]: [200_001]}
    server.statuses = {NAMES[1]: [503, 429]}
    as_json(*download(f"{server.url}/bucket"))
    assert not any([*server.cuts.values(), *server.statuses.values()])
    assert_same_episodes(ReplayReader(OUTPUT).episodes(), episodes)


def test_a_download_that_gave_up_resumes(command, failure, server, episodes):
    flags = download(f"{server.url}/bucket")
    server.statuses = {NAMES[1]: [500] * 4}
    assert f"Cannot read {server.url}/bucket/Pong/{NAMES[1]}: HTTP 500" in failure(*flags)
    assert "is unfinished" in failure("describe", f"--replay_dir={OUTPUT}")
    server.sent.clear()
    assert "Resuming: 1 shard(s)" in command(*flags).err
    assert set(server.sent) == set(NAMES[1:])
    assert_same_episodes(ReplayReader(OUTPUT).episodes(), episodes)


@pytest.mark.parametrize(("usual_rows", "expected"), [(1_000_000, 103), (2500, 125)])
def test_a_fraction_fetches_little_more_than_it_keeps(
    as_json, server, monkeypatch, usual_rows, expected
):
    """A file near the usual length is taken to have it; another's is told from its size."""
    monkeypatch.setattr(rl_unplugged, "_USUAL_ROWS", usual_rows)
    made = oracle.random_episodes([(40, True)] * 48, (84, 84))
    path = publish("run_1-00000-of-00001", map(example, made))
    result = as_json(*download(f"{server.url}/bucket", "--fraction=0.05"))
    assert result["rows"] == expected
    assert server.sent[path.name] < 0.25 * path.stat().st_size

    *whole, last = ReplayReader(OUTPUT).episodes(fragments=True)
    assert_same_episodes(whole, made[:2])
    np.testing.assert_array_equal(last.frames, made[2].frames[: expected - 2 * 43 - 3])
    assert not last.game_over
    assert rows_of(OUTPUT, 0.05).num_rows == expected  # It is not cut twice.


@pytest.mark.parametrize("count", [49, 50])
def test_a_server_that_lists_nothing(as_json, failure, server, count):
    record = example(*oracle.random_episodes([(3, True)], (84, 84)))
    paths = [publish(f"run_1-{n:05d}-of-{count:05d}", [record]) for n in range(count)]
    server.lists_folders = False
    assert as_json(*download(f"{server.url}/bucket"))["shards"] == count
    paths[30].unlink()
    message = failure(*download(f"{server.url}/bucket", "--output_dir=again"))
    assert f"{paths[30].name}: Not found (404)" in message


def test_a_gap_in_a_listed_source_is_mentioned(command, episodes):
    Path("bucket/Pong", NAMES[1]).unlink()
    assert f"lacks 1 of 3 files, such as {NAMES[1]}" in command(*download("bucket")).err
    assert [part.shard.number for part in rows_of(OUTPUT).parts] == [0, 2]


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_mirror_in_the_original_layout(as_json, server, is_remote):
    shutil.copytree(PONG, "mirror/Pong/1")
    server.lists_folders = False
    as_json(*download(f"{server.url}/mirror" if is_remote else "mirror", "--fraction=0.1"))
    assert fingerprint(OUTPUT) == fingerprint(PONG, 0.1)


@pytest.mark.parametrize(
    ("status", "expected"), [(403, "Access denied (403). Name a copy"), (404, "Not found (404)")]
)
def test_a_refusal_is_not_retried_and_leaves_nothing(command, server, status, expected):
    server.status = status
    code, out, err = command(*download(server.url))
    assert (code, out, err.count("\n"), files_of(".")) == (1, "", 1, {})
    assert expected in err and f"{server.url}/Pong" in err


def flip_a_byte_inside(path):
    data = bytearray(gzip.decompress(path.read_bytes()))
    data[5000] ^= 1
    path.write_bytes(gzip.compress(data))


def holding(**replaced):
    (episode,) = oracle.random_episodes([(2, True)], (84, 84))
    return lambda path: publish(path.name, [example(episode, **replaced)])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (truncate, "it ends too soon"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2]), "it ends too soon"),
        (flip_a_byte_inside, "checksum is wrong"),
        (lambda path: path.write_text("<html>Sign in</html>"), "incorrect header check"),
        (lambda path: publish(path.name, []), "no episode"),
        (lambda path: publish(path.name, [b"\xff\xff"]), "no tf.train.Example"),
        (holding(actions=[1]), "lists have lengths"),
        (holding(actions=[1, -1]), "Action -1"),
        (holding(pictures=[b"a", b"b"]), "no readable PNG"),
    ],
)
def test_a_damaged_file_is_named(failure, episodes, damage, cause):
    damage(path := Path("bucket/Pong", NAMES[1]))
    message = failure(*download("bucket"))
    assert f"{path} is damaged" in message and cause in message
    assert not [name for name in files_of(OUTPUT) if "ckpt.1" in name]


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--game=Pnog", "Did you mean Pong?"),
        ("--game=Breakout", "has neither run_1-00000-of-00050 nor shards"),
        ("--run=6", "--run"),
        ("--fraction=2", "at most 1"),
        ("--fraction=0.001", "holds no transition"),
        ("--source=", "--source needs a value"),
    ],
)
def test_a_bad_flag(failure, episodes, flag, expected):
    assert expected in failure(*download("bucket"), flag)
    assert not files_of("data")


def test_a_game_with_another_rom_gets_a_warning(command, episodes):
    Path("bucket/Pong").rename("bucket/MsPacman")
    code, _, err = command(*download("bucket"), "--game=ms_pacman")
    assert code == 0 and "ROM of MsPacman" in err
