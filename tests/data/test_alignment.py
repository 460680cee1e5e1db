"""`download` aligns the rewards, and mends what an earlier release left a step early."""

import errno
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from episode_files import download, example, noise, played_pong, publish
from helpers import FORMATS, files_of, manifest_of, metrics_of, tiny_flags, truncate

from batch_rl.data import ReplayReader
from batch_rl.data.writing import alignment
from batch_rl.util import safe_files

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
    """The released version's download, subset and run. Gives the download's command."""
    shutil.copytree(FORMATS / "early_download_v2", ".", dirs_exist_ok=True)
    subset = Path("subset/replay_logs/manifest.json")
    source = {"source": str((OUTPUT / "replay_logs").absolute())}
    subset.write_text(json.dumps(json.loads(subset.read_text()) | source))
    return download(manifest_of(OUTPUT)["source"].removesuffix("/Pong/run_1"))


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


def test_an_earlier_download_opens_and_its_warning_mends_it(succeed, early):
    assert np.flatnonzero(rewards_in(OUTPUT)[0]).tolist() == [332]
    frames = {name: data for name, data in files_of(OUTPUT).items() if "observation" in name}
    warning, advice = succeed("describe", f"--replay_dir={OUTPUT}").err.splitlines()
    assert EARLY in warning

    succeed(*shlex.split(advice)[1:])  # Its source does not exist.
    assert_aligned(OUTPUT)
    assert frames.items() <= files_of(OUTPUT).items()
    assert not succeed("describe", f"--replay_dir={OUTPUT}", "--verify").err
    assert manifest_of(OUTPUT)["alignment"] == {"source_offset": -1, "decided_by": "emulator"}


def test_an_earlier_subset_warns_until_it_is_mended_too(succeed, early):
    assert EARLY in succeed("describe", "--replay_dir=subset").err
    succeed(*early)
    _, advice = succeed("describe", "--replay_dir=subset").err.splitlines()
    succeed(*shlex.split(advice)[1:])
    assert not succeed("describe", "--replay_dir=subset", "--verify").err
    assert_aligned("subset", [337, 332])


def test_a_new_subset_of_early_data_is_early(succeed, early):
    succeed("subset", f"--replay_dir={OUTPUT}", "--output_dir=new", "--fraction=0.5")
    shutil.rmtree("data")
    assert EARLY in succeed("describe", "--replay_dir=new").err


def test_a_run_begun_on_early_rewards_resumes_before_and_after_the_mending(succeed, train, early):
    def resume(iterations):
        bindings = {"FixedReplayRunner.num_iterations": iterations}
        return train(*tiny_flags("run", bindings, OUTPUT)).err

    assert f"is {EARLY}" in resume(2)
    succeed(*early)
    succeed("diagnose", "--base_dir=run", f"--replay_dir={OUTPUT}", "--fqe_updates=0")
    for iterations in (3, 4):
        assert f"began on rewards that were {EARLY}" in resume(iterations)
    assert [line["iteration"] for line in metrics_of(Path("run"))] == [0, 1, 2, 3]


def test_a_run_begun_on_aligned_rewards_refuses_early_ones(succeed, train, refusal, early):
    shutil.copytree(OUTPUT, "unmended")
    succeed(*early)
    assert EARLY not in train(*tiny_flags("new", replay_dir=OUTPUT)).err
    assert "shard 0 has other rewards" in refusal(*tiny_flags("new", replay_dir="unmended"))


@pytest.fixture
def early_with_its_source(early):
    for number, steps in enumerate(SAMPLE_STEPS):
        publish(f"run_1-0000{number}-of-00002", [example(played_pong(steps))])
    path = OUTPUT / "replay_logs/manifest.json"
    source = {"source": str(Path("bucket/Pong/run_1").absolute())}
    path.write_text(json.dumps(json.loads(path.read_text()) | source))


def test_mending_fetches_only_a_damaged_shard(succeed, early_with_its_source):
    truncate(OUTPUT / "replay_logs/$store$_reward_ckpt.0.gz")
    Path("bucket/Pong/run_1-00001-of-00002").write_text("not to be read")
    succeed(*download("bucket"))
    assert_aligned(OUTPUT)


@pytest.mark.parametrize("writes_that_succeed", range(6))
def test_mending_that_is_interrupted_shifts_each_reward_once(
    command, succeed, monkeypatch, early_with_its_source, writes_that_succeed
):
    for path in Path("bucket/Pong").iterdir():
        path.write_text("not to be read")
    allowed = iter(range(writes_that_succeed))

    def limited(function):
        def call(*arguments):
            if next(allowed, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(safe_files, "atomic_write", limited(safe_files.atomic_write))
        finish, calls = alignment.finish_mending, iter([False, True])
        patch.setattr(
            alignment,
            "finish_mending",
            lambda *a: limited(finish)(*a) if next(calls) else finish(*a),
        )
        assert command(*download("bucket")).code != 0
    succeed(*download("bucket"))
    assert_aligned(OUTPUT)


def test_a_download_of_version_3_opens(succeed):
    folder = FORMATS / "download_v3"
    assert not succeed("describe", f"--replay_dir={folder}", "--verify").err
    assert_aligned(folder, [340])
