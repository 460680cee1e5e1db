"""`download` aligns the rewards, and those that an earlier release left early are read aligned."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from episode_files import download, example, noise, played_pong, publish
from helpers import FORMATS, files_of, manifest_of, metrics_of, read_array, tiny_flags, truncate

from batch_rl.data import ReplayReader

OUTPUT = Path("data/Pong/1")
NAME = "run_1-00000-of-00001"
EARLY = "one step early"
SAMPLE_STEPS = (340, 335)  # Of the samples' two shards. Pong's first point falls at step 333.


def rewards_in(folder):
    return [episode.rewards for episode in ReplayReader(folder).episodes(fragments=True)]


def assert_aligned(folder, lengths=SAMPLE_STEPS):
    np.testing.assert_equal(rewards_in(folder), [played_pong(n).rewards for n in lengths])


@pytest.fixture
def early():
    """The released version's download, subset and run."""
    shutil.copytree(FORMATS / "early_download_v2", ".", dirs_exist_ok=True)
    subset = Path("subset/replay_logs/manifest.json")
    source = {"source": str((OUTPUT / "replay_logs").absolute())}
    subset.write_text(json.dumps(json.loads(subset.read_text()) | source))


@pytest.mark.parametrize(("is_early", "offset"), [(True, -1), (False, 0)])
def test_the_emulator_decides_where_the_rewards_are(succeed, is_early, offset):
    publish(NAME, [example(played_pong(340), early=is_early)])
    err = succeed(*download("bucket")).err
    assert_aligned(OUTPUT, [340])
    assert manifest_of(OUTPUT)["alignment"] == {"source_offset": offset, "decided_by": "emulator"}
    assert ("Going by the emulator" in err) != is_early


def test_the_rule_decides_where_the_emulator_cannot(succeed):
    made = noise([(9, True)])
    publish(NAME, [example(made[0], early=False)])
    err = succeed(*download("bucket")).err
    assert manifest_of(OUTPUT)["alignment"] == {"source_offset": -1, "decided_by": "rule"}
    assert "not those of Pong" in err and "1 reward(s) that aligning moves past" in err


@pytest.fixture
def early_with_its_source(early):
    for number, steps in enumerate(SAMPLE_STEPS):
        publish(f"run_1-0000{number}-of-00002", [example(played_pong(steps))])
    path = OUTPUT / "replay_logs/manifest.json"
    source = {"source": str(Path("bucket/Pong/run_1").absolute())}
    path.write_text(json.dumps(json.loads(path.read_text()) | source))


def test_a_source_whose_actions_are_shifted_is_refused(failure):
    episode = played_pong(340)
    publish(NAME, [example(episode, actions=np.roll(episode.actions, -1))])
    assert "the actions are stored one step early" in failure(*download("bucket"))


def test_an_earlier_download_and_its_subset_are_aligned_as_they_are_read(succeed, early):
    stored = read_array(OUTPUT / "replay_logs/$store$_reward_ckpt.0.gz")
    assert np.flatnonzero(stored).tolist() == [3 + 332]
    before = files_of(".")
    assert_aligned(OUTPUT)
    assert_aligned("subset", [337, 332])
    assert not succeed("describe", f"--replay_dir={OUTPUT}", "--verify").err
    assert files_of(".") == before


def test_a_new_subset_of_early_data_is_shifted_once(succeed, early):
    succeed("subset", f"--replay_dir={OUTPUT}", "--output_dir=new", "--fraction=1")
    shutil.rmtree("data")
    assert_aligned("new")


def test_a_subset_whose_source_is_gone_can_state_its_offset(early):
    shutil.rmtree("data")
    stated = json.dumps(manifest_of("subset") | {"reward_offset": -1})
    Path("subset/replay_logs/manifest.json").write_text(stated)
    assert_aligned("subset", [337, 332])


def test_a_run_begun_on_early_rewards_resumes_and_stays_marked(succeed, train, early):
    succeed("diagnose", "--base_dir=run", f"--replay_dir={OUTPUT}", "--fqe_updates=0")
    for iterations in (2, 3):
        flags = tiny_flags("run", {"FixedReplayRunner.num_iterations": iterations}, OUTPUT)
        assert f"began on rewards that were {EARLY}" in train(*flags).err
    assert [line["iteration"] for line in metrics_of(Path("run"))] == [0, 1, 2]
    assert EARLY not in train(*tiny_flags("new", replay_dir=OUTPUT)).err


def test_a_shard_that_is_fetched_again_fits_the_early_ones(succeed, early_with_its_source):
    truncate(OUTPUT / "replay_logs/$store$_reward_ckpt.0.gz")
    Path("bucket/Pong/run_1-00001-of-00002").write_text("not to be read")
    succeed(*download("bucket"))
    assert_aligned(OUTPUT)


def test_a_download_of_version_3_opens(succeed):
    folder = FORMATS / "download_v3"
    assert not succeed("describe", f"--replay_dir={folder}", "--verify").err
    assert_aligned(folder, [340])
