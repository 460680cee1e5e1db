"""What is recorded, whoever plays."""

import errno
import hashlib
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import ale_py
import numpy as np
import pytest
import small_games  # noqa: F401
from helpers import (
    RECORDED,
    ROOT,
    assert_same_episodes,
    files_of,
    manifest_of,
    online_flags,
    tiny_flags,
)
from recordings import (
    FIRE,
    assert_counted_episodes,
    assert_dopamine_agrees,
    episodes_of,
    play_on_the_bare_emulator,
)

import batch_rl
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.shards.manifests import Manifest
from batch_rl.data.writing import output, shard_writer
from batch_rl.data.writing.recorder import Recorder, Row
from batch_rl.envs import atari, recording, scripted_pong, vector_policies

COUNTER = "--game=small_games:Counter-v0"


@pytest.fixture
def collect(as_json):
    def run(*flags, steps, folder="data", policy="random"):
        own = f"--steps={steps}", f"--output_dir={folder}", f"--policy={policy}"
        return as_json("collect", *own, *flags)

    return run


def played(game, act, steps, count=1, cap=27000):
    folder = Path(f"played_{steps}")
    with output.claim(folder, recording.manifest(game, "a test", 0)) as target:
        with Recorder(target, game.spec, 10**6, "a test") as recorder:
            games = recording.RecordedGames(game, count, cap, recorder, np.random.default_rng(0))
            games.play(vector_policies.memoryless(act), 0.0, steps, lambda _: None)
        target.publish()
    return folder


def test_epsilon_is_drawn_for_each_environment_and_gives_the_probability():
    drawn = vector_policies.Exploration.draw(0.3, 6, 20000, np.random.default_rng(0))
    greedy = np.zeros(20000, int)
    actions, chances = drawn.actions(greedy), drawn.probabilities(greedy)
    assert np.bincount(actions) / 20000 == pytest.approx([0.75] + [0.05] * 5, abs=0.01)
    np.testing.assert_allclose(chances, np.where(actions == 0, 0.75, 0.05))


def test_each_frame_is_paired_with_the_action_and_reward_that_followed():
    with np.load(RECORDED / "frames_2019.npz") as recorded:
        actions, frames, rewards = (
            recorded[f"Qbert_{x}"] for x in ("actions", "frames", "rewards")
        )
    script = iter(actions)
    folder = played(atari.Game("Qbert", False), lambda _: np.array([next(script)]), 300)
    (episode,) = episodes_of(folder)
    np.testing.assert_array_equal(episode.frames, frames[:-1])
    np.testing.assert_array_equal(episode.actions, actions)
    np.testing.assert_array_equal(episode.rewards, rewards.clip(-1, 1))
    assert (
        manifest_of(folder)["shards"]["0"]["returns"] == [rewards.sum()] != [episode.rewards.sum()]
    )


def test_a_cut_is_never_a_game_over():
    _, length = play_on_the_bare_emulator("breakout", FIRE)

    def endings(cap, steps):
        game = atari.Game("Breakout", sticky_actions=False)
        folder = played(game, lambda seen: np.full(len(seen), FIRE), steps, 2, cap)
        assert_dopamine_agrees(folder)
        return [(len(episode.actions), episode.game_over) for episode in episodes_of(folder)]

    assert endings(27000, 2 * length + 5) == [(length, True)] * 2 + [(3, False), (2, False)]
    assert endings(10, 20) == [(10, False)] * 2


@pytest.mark.parametrize(("steps", "num_envs"), [(2, 1), (50, 7), (1999, 3), (2000, 16)])
def test_parallel_episodes_stay_whole_and_apart_and_the_steps_are_exact(collect, steps, num_envs):
    summary = collect(COUNTER, f"--num_envs={num_envs}", "--rows_per_shard=700", steps=steps)
    episodes = episodes_of("data")
    assert sum(len(episode.actions) for episode in episodes) == steps
    assert_counted_episodes(episodes)
    assert summary["shards"] == steps // 700 + 1
    assert_dopamine_agrees("data")
    whole = [episode for episode in episodes if episode.game_over or len(episode.actions) == 5]
    assert summary["raw_returns"] == [episode.rewards.sum() for episode in whole]
    np.testing.assert_allclose(np.concatenate([e.probabilities for e in episodes]), 1 / 3)


def test_scripted_pong_has_its_manifest_and_probabilities_and_trains(collect, train, as_json):
    collect(
        "--game=pong", "--epsilon=0.3", "--seed=4", "--num_envs=2", policy="scripted", steps=301
    )
    rom = ale_py.roms.get_rom_path("pong").read_bytes()
    assert (
        manifest_of("data")["recording"].items()
        >= {
            "game": "Pong",
            "rom_md5": hashlib.md5(rom).hexdigest(),
            "policy": "scripted with epsilon 0.3",
            "seed": 4,
        }.items()
    )
    for episode in episodes_of("data"):
        frames = np.pad(episode.frames, ((3, 0), (0, 0), (0, 0)))
        greedy = scripted_pong.act(np.lib.stride_tricks.sliding_window_view(frames, 4, axis=0))
        np.testing.assert_allclose(
            episode.probabilities, np.where(episode.actions == greedy, 0.75, 0.05)
        )
    assert_dopamine_agrees("data")
    assert "warning" not in train(*tiny_flags("run", replay_dir="data")).err

    as_json("subset", "--replay_dir=data", "--output_dir=half", "--fraction=0.5", "--rule=episodes")
    assert_same_episodes(
        episodes_of("half"),
        [e for e in episodes_of("data") if len(e.actions) == len(episodes_of("half")[0].actions)],
    )
    assert manifest_of("half")["recording"] == manifest_of("data")["recording"]


def test_an_id_that_is_also_an_atari_game_and_has_a_tuple_of_observations(collect):
    collect("--game=Blackjack-v1", steps=50)
    assert episodes_of("data")[0].frames.shape[1] == 32 + 11 + 2


def test_the_seed_decides_every_byte(collect):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        collect(COUNTER, f"--seed={seed}", "--num_envs=3", steps=1500, folder=folder)
    assert files_of("a") == files_of("b") != files_of("c")


def test_a_run_is_a_policy_and_several_make_a_mixed_set(collect, record):
    record(*online_flags("run"))
    collect("--policy=run", "--epsilon=0.25", "--checkpoint=64", steps=401)
    manifest = manifest_of("data")
    assert manifest["recording"]["policy"] == "random + PQNAgent after 64 steps with epsilon 0.25"
    assert [shard["rows"] for shard in manifest["shards"].values()] == [201, 200]
    policy = batch_rl.load_policy("run", checkpoint=64)
    for episode in episodes_of("data")[len(manifest["shards"]["0"]["returns"]) :]:
        is_greedy = policy.act(episode.frames) == episode.actions
        np.testing.assert_allclose(episode.probabilities, 0.25 / 3 + 0.75 * is_greedy, rtol=1e-6)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_collection_keeps_its_shards_and_resumes(command, failure, monkeypatch, how):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    flags = ["collect", COUNTER, "--policy=random", "--output_dir=data", "--steps=12000"]
    with subprocess.Popen(
        [sys.executable, "-m", "batch_rl", *flags, "--rows_per_shard=300"]
    ) as process:
        while not Path("data/replay_logs.partial/add_count_ckpt.1.gz").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(how)
    assert process.returncode in (-signal.SIGKILL, 130)
    first = Path("data/replay_logs.partial/$store$_observation_ckpt.0.gz").read_bytes()
    assert "unfinished" in failure("describe", "--replay_dir=data")
    assert "recorded with seed 0, not 1" in failure(*flags, "--seed=1")

    assert "Resuming" in command(*flags).err
    assert Path("data/replay_logs/$store$_observation_ckpt.0.gz").read_bytes() == first
    assert not list(Path("data/replay_logs").glob(".*"))
    episodes = episodes_of("data")
    assert sum(len(episode.actions) for episode in episodes) == 12000
    for episode in episodes:
        assert_counted_episodes([episode])
    assert len({episode.frames[0, 0] for episode in episodes}) > 0.99 * len(episodes)


def test_a_full_disk_keeps_the_finished_shards(collect, failure, monkeypatch):
    def fill(writer, **options):
        if writer.number:
            raise OSError(errno.ENOSPC, "No space left on device")
        return finish(writer, **options)

    finish, flags = shard_writer.ShardWriter.finish, (COUNTER, "--rows_per_shard=100")
    with monkeypatch.context() as patch:
        patch.setattr(shard_writer.ShardWriter, "finish", fill)
        own = "--policy=random", "--steps=900", "--output_dir=data"
        assert "No space left" in failure("collect", *flags, *own)
    assert Path("data/replay_logs.partial/add_count_ckpt.0.gz").exists()
    assert collect(*flags, steps=900)["rows"] == 900


def test_a_long_episode_waits_on_disk():
    rng, no = np.random.default_rng(0), np.zeros(2, bool)
    with output.claim(Path("data"), Manifest("noise")) as target:
        tracemalloc.start()
        with Recorder(target, ObservationSpec.of_frames((256, 256)), 10**6, "noise") as recorder:
            for _ in range(1000):  # 131 MB that do not compress.
                frames = rng.integers(256, size=(2, 256, 256), dtype=np.uint8)
                recorder.add(Row(frames, np.zeros(2, int), np.ones(2), np.ones(2), no, no, ~no))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert target.manifest.shards[0].returns == [1000, 1000]
    assert peak < 80e6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--game=Breakout", "--policy=scripted"], "only Pong"),
        (["--game=Pong", "--policy=randon"], "Did you mean random?"),
        (["--policy=random"], "--game needs a value"),
        (["--game=CartPole", "--policy=random"], "Did you mean CartPole-v1?"),
        (["--game=CartPol-v1", "--policy=random"], "Did you mean CartPole-v1?"),
        (["--game=ALE/Pong-v5", "--policy=random"], "Did you mean Pong?"),
        (["--game=Pendulum-v1", "--policy=scripted"], "only Pong"),
        (["--game=nowhere:Task-v0", "--policy=random"], "No module named 'nowhere'"),
        (["--game=NotFinite-v0", "--policy=random"], "a reward that is not finite"),
        (["--game=Pong", "--policy=scripted", "--epsilon=2"], "from 0 to 1"),
        (["--game=Pong", "--policy=scripted", "--epsilon=nan"], "from 0 to 1"),
        (["--game=Pong", "--policy=random", "--epsilon=0", "--epsilon=1"], "once for each"),
        (["--game=Pong", "--policy=random", "--steps=0"], "--steps must be"),
        (["--game=Pong", "--policy=random", "--checkpoint=best"], "needs a run folder"),
        (["--game=Pong", "--policy=."], "holds no checkpoint. --policy must"),
        (["--game=Pong", "--policy=random", "--num_envs=10"], "hold no transition"),
    ],
)
def test_bad_input_is_named_and_leaves_no_data(failure, flags, message):
    assert message in failure("collect", "--steps=10", "--output_dir=data", *flags)
    assert not list(Path().rglob("*.gz"))


def test_other_data_is_not_written_over(failure, pong_logs):
    before = files_of("data")
    flags = "--game=Pong", "--policy=random", "--steps=10", "--output_dir=data"
    assert "already holds data" in failure("collect", *flags)
    assert "already holds data" in failure("record", *online_flags("data"))
    assert {name: data for name, data in files_of("data").items() if name != ".lock"} == before


def test_a_stored_recording_of_version_2_opens(as_json):
    folder = shutil.copytree(ROOT / "tests/samples/formats/recording_v2", "stored")
    assert as_json("describe", f"--replay_dir={folder}", "--verify")["recording"]["seed"] == 0
    assert_counted_episodes(episodes_of(folder))
    assert all(len(e.probabilities) == len(e.actions) for e in episodes_of(folder))


def test_an_online_agent_refuses_continuous_actions(failure):
    game = "--gin_bindings=gym_lib.create_gym_environment.environment_name='Pendulum-v1'"
    assert "must be Discrete" in failure("record", "--agent_name=pqn", "--base_dir=run", game)
