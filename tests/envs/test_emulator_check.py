"""`describe --check_emulator`, on what atari-py and Dopamine recorded."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from episode_files import played_pong
from helpers import PONG, PUBLIC, RECORDED, write_episodes

from batch_rl.data import Episode, ReplayReader

STEPS = 400  # The first point falls at step 333.


@pytest.fixture
def finding(as_json):
    def run(folder, *flags):
        return as_json("describe", f"--replay_dir={folder}", "--check_emulator", *flags)["emulator"]

    return run


def changed(**columns):
    return write_episodes("own", [dataclasses.replace(played_pong(STEPS), **columns)])


def test_dopamines_own_shards_match(succeed):
    out = succeed("describe", f"--replay_dir={PONG}", "--fraction=0.1", "--check_emulator").out
    # Episodes start at row 3 of shard 0's 400, and at row 15 of shard 3's 302.
    assert "684 of 684 frames match Pong's" in out and "Verdict:  matches" in out


@pytest.mark.parametrize("offset", [-1, 1, 2])
def test_shifted_rewards(finding, offset):
    found = finding(changed(rewards=np.roll(played_pong(STEPS).rewards, offset)), "--game=Pong")
    assert (found["verdict"], found["reward_offset"]) == ("shifted_rewards", offset)
    assert (found["frames_matched"], found["action_offset"]) == (STEPS, 0)


@pytest.mark.parametrize("offset", [-1, 1])
def test_shifted_actions(finding, offset):
    found = finding(changed(actions=np.roll(played_pong(STEPS).actions, offset)), "--game=Pong")
    assert (found["verdict"], found["action_offset"]) == ("shifted_actions", offset)
    assert (found["frames_matched"], found["reward_offset"]) == (STEPS, 0)


def test_early_actions_are_not_taken_for_sticky_ones(succeed, finding):
    """TimePilot reads the joystick so seldom that stuck actions can give the same frames."""
    flags = ["--game=TimePilot", "--policy=random", "--steps=300", "--num_envs=1"]
    succeed("collect", *flags, "--output_dir=ours")
    (episode,) = ReplayReader("ours").episodes()
    early = dataclasses.replace(episode, actions=np.roll(episode.actions, -1))
    assert finding("ours")["action_offset"] == 0
    assert finding(write_episodes("early", [early]), "--game=TimePilot")["action_offset"] == -1


def test_rewards_of_something_else(finding):
    found = finding(changed(rewards=-played_pong(STEPS).rewards), "--game=Pong")
    assert (found["verdict"], found["reward_offset"]) == ("other_rewards", None)


@pytest.mark.parametrize("game", ["Breakout", "Seaquest", "MsPacman"])
def test_a_wrong_game(finding, game):
    """Breakout has too few actions, and MsPacman has two ROMs, of which only one is here."""
    found = finding(changed(), f"--game={game}")
    assert (found["verdict"], found["frames_matched"]) == ("wrong_game", 0)


@pytest.mark.parametrize("game", ["Pong", "Breakout", "Qbert", "Seaquest", "Asterix"])
def test_the_papers_games_match_what_atari_py_played(finding, game):
    with np.load(RECORDED / "frames_2019.npz") as recorded:
        frames, actions, rewards = (
            recorded[f"{game}_{k}"] for k in ("frames", "actions", "rewards")
        )
    episode = Episode(frames[:-1], actions, rewards.clip(-1, 1), game_over=False)
    found = finding(write_episodes(f"{game}/1", [episode]))
    assert (found["game"], found["frames_matched"]) == (game, len(actions))
    assert found["reward_offset"] == (0 if rewards[:-1].any() else None)


def test_our_own_recording_matches_unless_it_names_another_rom(succeed, failure, finding):
    flags = ["--game=Asterix", "--policy=random", "--steps=200", "--num_envs=1"]
    succeed("collect", *flags, "--output_dir=ours")
    assert finding("ours")["verdict"] == "matches"

    manifest = Path("ours/replay_logs/manifest.json")
    record = json.loads(manifest.read_text())
    record["recording"] |= {"game": "Pong", "rom_md5": "0" * 32}
    own = changed(frames=played_pong(STEPS).frames // 2) / "replay_logs/manifest.json"
    own.write_text(json.dumps(json.loads(own.read_text()) | {"recording": record["recording"]}))
    assert f"MD5 is {'0' * 32}" in failure("describe", "--replay_dir=own", "--check_emulator")


@pytest.mark.parametrize(
    ("episode", "reason"),
    [
        (played_pong(50), "rewards are too few"),
        (dataclasses.replace(played_pong(50), frames=played_pong(50).frames // 2), "preprocessing"),
    ],
)
def test_what_it_cannot_tell(succeed, episode, reason):
    write_episodes("own", [episode])
    out = succeed("describe", "--replay_dir=own", "--game=Pong", "--check_emulator").out
    assert "could not tell" in out and reason in out


def test_bad_flags(failure):
    small = Episode(np.ones((9, 4, 4), np.uint8), np.zeros(9, int), np.zeros(9), True)
    write_episodes("small", [small])
    changed()
    assert "holds 4x4" in failure("describe", "--replay_dir=small", "--check_emulator")
    assert "Pass --game" in failure("describe", "--replay_dir=own", "--check_emulator")
    assert "is for --check_emulator" in failure("describe", "--replay_dir=own", "--game=Pong")
    flags = ["--replay_dir=own", "--check_emulator", "--game=Pnog"]
    assert "Did you mean Pong?" in failure("describe", *flags)


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs excerpts of RL Unplugged")
@pytest.mark.parametrize(("layout", "num_frames"), [("ordered", 554), ("2021", 1693)])
def test_real_excerpts_of_rl_unplugged_download_aligned(as_json, finding, layout, num_frames):
    source = PUBLIC / "rl_unplugged" / layout
    written = as_json("download", "--game=Asterix", "--run=1", f"--source={source}")
    assert written["alignment"] == {"source_offset": -1, "decided_by": "emulator"}
    found = finding("data/Asterix/1", "--game=Asterix")
    assert (found["verdict"], found["frames_matched"]) == ("matches", num_frames)
