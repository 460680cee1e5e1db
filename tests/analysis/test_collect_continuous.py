"""`collect` with continuous actions."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import EXCERPTS, FORMATS, continuous_flags, needs_excerpts
from scipy import stats

import batch_rl
from batch_rl.envs import d4rl
from batch_rl.envs.d4rl_policies import FilePolicy

PENDULUM = "collect", "--game=Pendulum-v1", "--output_dir=out"
FILE = Path("out/Pendulum-v1_collected.hdf5")


def arrays_of(path):
    with h5py.File(path, "r", locking=False) as file:
        return {name: file[name][()] for name in file if isinstance(file[name], h5py.Dataset)}


def write_policy(path, bias=0.0, sizes=(11, 3)):
    """It draws near tanh(bias). The layout is that of the real files, which are tested too."""
    shapes = {"fc0": (4, sizes[0]), "fc1": (4, 4), "last_fc": (sizes[1], 4)}
    with h5py.File(path, "w") as file:
        policy = file.create_group("metadata/policy")
        policy.update(
            nonlinearity=np.bytes_("relu"), output_distribution=np.bytes_("tanh_gaussian")
        )
        for name, shape in (shapes | {"last_fc_log_std": shapes["last_fc"]}).items():
            policy[f"{name}/weight"] = np.zeros(shape)
            policy[f"{name}/bias"] = np.full(shape[0], -2 if "std" in name else bias)
    return path


def test_parallel_episodes_are_whole_and_in_order(as_json):
    made = as_json(*PENDULUM, "--policy=random", "--steps=950", "--num_envs=3")
    steps = arrays_of(FILE)
    assert np.flatnonzero(steps["timeouts"]).tolist() == [199, 399, 599, 799, 949]
    goes_on = np.flatnonzero(~steps["timeouts"])
    np.testing.assert_array_equal(
        steps["next_observations"][goes_on], steps["observations"][goes_on + 1]
    )
    cos, sin, speed = steps["observations"].T  # Gymnasium's docs give the reward.
    costs = np.arctan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * steps["actions"][:, 0] ** 2
    np.testing.assert_allclose(steps["rewards"], -costs, atol=1e-4)
    assert made["raw_returns"] == pytest.approx(-costs[:800].reshape(4, -1).sum(axis=1))
    assert stats.kstest(steps["actions"][:, 0], stats.uniform(-2, 4).cdf).pvalue > 0.01


def test_an_episode_that_the_recording_cut_short_has_no_return(as_json):
    assert as_json(*PENDULUM, "--policy=random", "--steps=150")["raw_returns"] == []


def test_a_function_and_a_run_play_their_own_actions(succeed, failure):
    Path("damping.py").write_text("act = lambda state: -state[2:]\nbad = lambda state: state\n")
    assert "is 1 finite number(s)" in failure(*PENDULUM, "--policy=damping:bad", "--steps=400")
    succeed(*PENDULUM, "--policy=damping:act", "--steps=400", "--epsilon=0.25")
    steps = arrays_of(FILE)
    is_own = steps["actions"][:, 0] == (-steps["observations"][:, 2]).clip(-2, 2)
    assert 0.68 < is_own.mean() < 0.82

    succeed(*continuous_flags("run", FILE), "--env_name=Pendulum-v1")
    succeed("collect", "--policy=run", "--steps=20", "--output_dir=again")
    steps = arrays_of("again/Pendulum-v1_collected.hdf5")
    expected = batch_rl.load_policy("run").act(steps["observations"])
    np.testing.assert_allclose(steps["actions"], expected, atol=1e-6)


def test_only_a_whole_set_gets_d4rls_name(succeed, monkeypatch):
    flags = "collect", f"--policy={write_policy('hopper_medium-v2.hdf5')}", "--steps=30"
    assert "has 1,000,000 steps" in succeed(*flags, "--output_dir=few").err
    monkeypatch.setattr(d4rl.Task, "steps_of_one_policy", 30)
    succeed(*flags, "--output_dir=short", "--max_steps_per_episode=10")
    succeed(*flags, "--output_dir=mixed", "--policy=random")
    names = [path.name for path in Path().glob("*/*.hdf5")]
    assert names == ["hopper-medium-v2_collected.hdf5"] * 3


def test_collected_actions_are_known_to_be_in_the_environments_units(succeed, failure):
    Path("gentle.py").write_text("act = lambda state: 0.8 * state[:1]\n")
    succeed(*PENDULUM, "--policy=gentle:act", "--steps=50")
    flags = *continuous_flags("run", FILE), "--env_name=Pendulum-v1"
    binding = "--gin_bindings=TransitionDataset.actions_are_normalized="
    assert "in the environment's units" in failure(*flags, f"{binding}True")
    succeed(*flags, f"{binding}None")


def test_a_set_that_is_recorded_anew_says_so_everywhere(succeed, monkeypatch):
    monkeypatch.setattr(d4rl.Task, "steps_of_one_policy", 300)
    name = write_policy("hopper_medium-v2.hdf5", bias=0.3)
    assert (
        "recorded anew"
        in succeed("collect", f"--policy={name}", "--steps=300", "--output_dir=out").out
    )
    unsquashed = np.arctanh(arrays_of(f"out/{name}")["actions"]).ravel()
    assert stats.kstest(unsquashed, stats.norm(0.3, np.exp(-2)).cdf).pvalue > 0.01

    assert "recorded anew" in succeed("describe", f"--dataset=out/{name}").out
    flags = *continuous_flags("run", f"out/{name}"), "--env_name=hopper-medium-v2"
    assert "recorded anew" in succeed(*flags).out
    succeed("report", "run", "--output_dir=report")
    table = Path("report/tables/normalized_last.md").read_text()
    assert "hopper-medium-v2 was recorded anew" in table and "1,000,000 updates" in table
    assert "CORL's CQL" in table and "| 59.1 |" in table and "CORL's IQL" not in table


def test_no_file_is_overwritten(succeed, failure, monkeypatch):
    monkeypatch.setattr(d4rl.Task, "steps_of_one_policy", 30)
    name = write_policy("hopper_medium-v2.hdf5")
    before, flags = Path(name).read_bytes(), ("collect", f"--policy={name}", "--steps=30")
    assert "holds other data" in failure(*flags, "--output_dir=.")
    assert Path(name).read_bytes() == before

    succeed(*flags, "--output_dir=out")
    assert "recorded already" in succeed(*flags, "--output_dir=out").err
    assert "holds other data" in failure(*flags, "--output_dir=out", "--seed=1")
    write_policy(name, bias=1.0)
    assert "holds other data" in failure(*flags, "--output_dir=out")


def test_a_policy_that_cannot_play_is_named(succeed, failure):
    flags = "collect", "--steps=30", "--output_dir=elsewhere"
    write_policy("a.hdf5")
    assert "--game needs a value" in failure(*flags, "--policy=a.hdf5")
    for game in ("walker2d-medium-v2", "Pong"):
        assert "observations of size 11" in failure(*flags, "--policy=a.hdf5", f"--game={game}")
    succeed(*PENDULUM, "--policy=random", "--steps=5")
    assert "holds no policy" in failure(*flags, f"--policy={FILE}")
    Path("b.hdf5").write_text("text")
    assert "cannot be read" in failure(*flags, "--policy=b.hdf5")


def test_another_sets_policy_does_not_pass_for_the_games_own(succeed):
    name = write_policy("hopper_expert-v2.hdf5")
    succeed(
        "collect", f"--policy={name}", "--game=hopper-medium-v2", "--steps=30", "--output_dir=out"
    )
    [made] = Path("out").iterdir()
    assert "recorded anew" not in succeed("describe", f"--dataset={made}").out


@needs_excerpts
@pytest.mark.parametrize("robot", ["halfcheetah", "hopper", "walker2d"])
def test_a_real_files_policy_gives_its_recorded_densities(robot):
    path = EXCERPTS / f"{robot}_medium-v2.hdf5"
    with h5py.File(path, "r", locking=False) as file:
        states, actions, logs = (
            file[k][()] for k in ("observations", "actions", "infos/action_log_probs")
        )
    gaussian = stats.norm(*FilePolicy.read(path).gaussian(states))
    actions = np.float64(actions)
    ours = (gaussian.logpdf(np.arctanh(actions)) - np.log(1 - actions**2 + 1e-6)).sum(axis=1)
    assert np.percentile(np.abs(ours - logs), 99) < 0.01


@needs_excerpts
def test_a_real_experts_policy_gives_its_recorded_means_and_noise():
    path = shutil.copy(EXCERPTS / "pen-expert-v1.hdf5", ".")
    policy = FilePolicy.read(path)
    with h5py.File(path, "r", locking=False) as file:
        states, actions, means = (
            file[k][()] for k in ("observations", "actions", "infos/action_mean")
        )
    np.testing.assert_allclose(policy.gaussian(states)[0], means, atol=1e-4)
    drawn = policy.sample(states, np.random.default_rng(0))
    assert np.std(drawn - means) == pytest.approx(np.std(actions - means), rel=0.05)


def test_a_stored_recording_still_says_what_it_is(as_json):
    path = FORMATS / "collected_v1/hopper_medium-v2.hdf5"
    facts = as_json("describe", f"--dataset={path}")
    assert (facts["transitions"], facts["format"]) == (20, "D4RL, recorded anew")
