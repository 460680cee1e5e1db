"""`continuous`, and the other commands on its runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import small_games  # noqa: F401
from helpers import ROOT, assert_same_run, continuous_flags, metrics_of, overriding, write_hdf5

import batch_rl
from batch_rl import BatchRLError, analysis
from batch_rl.continuous import ContinuousCQLAgent, ContinuousRunner, TransitionDataset
from batch_rl.data.importers import sources
from batch_rl.envs import d4rl, d4rl_recording, gyms, scripted_pendulum
from batch_rl.training import from_gin

RUN = Path("run")
PENDULUM = "--env_name=Pendulum-v1"


def recorded(path, game, act=None, steps=60, action_unit=1.0):
    rng, (low, high) = np.random.default_rng(0), game.action_bounds
    act = act or (lambda _: rng.uniform(low, high)[None].astype(np.float32))
    Path(path).parent.mkdir(exist_ok=True)
    arrays = d4rl_recording.record(game, act, steps, rng)
    d4rl_recording.write(Path(path), arrays | {"actions": arrays["actions"] / action_unit})
    return path


@pytest.fixture
def torques():
    return recorded("torques.hdf5", gyms.Game("Pendulum-v1"))


def write_sweep(**axes):
    bindings = [flag.partition("=")[2] for flag in continuous_flags("", None)[2:]]
    keys = {"command": "continuous", "gin_bindings": bindings, **axes}
    Path("sweep.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()))


def aim_data(low=0.0, high=4.0, seed=0, **more):
    rng = np.random.default_rng(seed)
    place, action = rng.uniform(-1, 1, (4000, 1)), rng.uniform(low, high, (4000, 1))
    steps = {"observations": place, "actions": action, "rewards": -((action - 2 - place) ** 2)}
    return write_hdf5(
        f"aim_{seed}.hdf5", **steps, terminals=np.ones(4000, bool), timeouts=np.zeros(4000), **more
    )


def learn_to_aim(succeed, data, **own):
    run = {"ContinuousRunner.training_steps": 750, "TransitionDataset.batch_size": 64}
    run["TransitionDataset.actions_are_normalized"] = False
    own = {"hidden_sizes": (32, 32), "policy_lr": 0.003, "qf_lr": 0.003, "bc_iters": 0} | own
    succeed(*continuous_flags(RUN, data, run, **own), "--env_name=Aim-v0")
    return batch_rl.load_policy(RUN)


@pytest.mark.each_backend
@pytest.mark.slow
def test_it_finds_the_best_action_and_its_value_and_importance_sampling_agrees(succeed, as_json):
    densities = {"infos/action_log_probs": np.full(4000, np.log(0.25))}
    data, held_out = (aim_data(seed=seed, **densities) for seed in (0, 2))
    policy, places = learn_to_aim(succeed, data, min_q_weight=0.0), np.array([[-0.7], [0], [0.7]])
    np.testing.assert_allclose(policy.act(places), 2 + places, atol=0.2)
    tried = np.tile([[1.0], [3.0]], (3, 1, 1))
    np.testing.assert_allclose(
        policy.q_values(places, tried), -((tried[..., 0] - 2 - places) ** 2), atol=0.3
    )
    np.testing.assert_array_equal(
        policy.q_values(places), policy.q_values(places, policy.act(places))
    )

    # The stochastic policy's value, by sampling its Gaussian in NumPy.
    rng, actor = np.random.default_rng(1), np.load(max((RUN / "checkpoints").iterdir()))
    x = place = rng.uniform(-1, 1, (200000, 1))
    for i in range(3):
        x = (np.maximum(x, 0) if i else x) @ actor[f"online/actor/dense{i}/kernel"]
        x += actor[f"online/actor/dense{i}/bias"]
    actions = 2 + 2 * np.tanh(rng.normal(x[:, :1], np.exp(x[:, 1:])))
    truth = -np.mean((actions - 2 - place) ** 2)
    facts = as_json("diagnose", f"--base_dir={RUN}", f"--held_out_dir={held_out}")
    weighed = facts["importance_sampling"]
    assert [weighed["ordinary"], weighed["weighted"]] == pytest.approx([truth] * 2, rel=0.1)
    assert 400 < weighed["effective_sample_size"] < 3000


@pytest.mark.slow
def test_the_penalty_keeps_the_policy_among_the_datas_actions(succeed):
    """The best action, near 2, is not in the data."""
    policy = learn_to_aim(succeed, aim_data(0.4, 1.0), min_q_weight=10.0)
    assert 0.4 < policy.act([[0.0]]) < 1.1
    assert policy.q_values([[0.0]], [[2.0]]) < policy.q_values([[0.0]], [[0.7]]) - 1


@pytest.mark.each_backend
def test_the_seed_governs_everything_and_a_run_resumes_exactly(succeed, torques):
    own = {"lagrange_thresh": 1.0, "bc_iters": 15}
    succeed(*continuous_flags("together", torques, **own), PENDULUM, "--seeds=1,2")
    for count in (1, 2):
        flags = continuous_flags(RUN, torques, {"ContinuousRunner.num_iterations": count}, **own)
        succeed(*flags, PENDULUM, "--seed=2")
    assert_same_run(RUN, Path("together/seed_2"))
    assert metrics_of(RUN)[0]["td_loss"] != metrics_of(Path("together/seed_1"))[0]["td_loss"]


def test_other_data_or_settings_do_not_resume(succeed, failure, torques):
    succeed(*continuous_flags(RUN, torques))
    assert "temp was 1.0" in failure(*continuous_flags(RUN, torques, temp=2.0))
    other = recorded("other.hdf5", gyms.Game("Pendulum-v1"), steps=61)
    assert "observation differs" in failure(*continuous_flags(RUN, other))
    assert "has finished" in succeed(*continuous_flags(RUN, shutil.copy(torques, "moved.h5"))).out


def test_evaluate_export_diagnose_and_report(succeed, failure, as_json, torques):
    succeed(*continuous_flags(RUN, torques), PENDULUM)
    facts = as_json("evaluate", f"--base_dir={RUN}", "--video=a.mp4")
    assert facts["episode_returns"] == metrics_of(RUN)[-1]["eval_episode_returns"]
    assert facts["episode_lengths"] == [15, 15] and Path("a.mp4").stat().st_size > 1000

    succeed("export", f"--base_dir={RUN}", "--output_dir=out")
    states, policy = sources.read_continuous(torques).observation, batch_rl.load_policy(RUN)
    session = onnxruntime.InferenceSession("out/policy.onnx")
    actions, q_values = session.run(["actions", "q_values"], {"states": states})
    np.testing.assert_allclose(actions, policy.act(states), atol=1e-6)
    np.testing.assert_allclose(q_values, policy.q_values(states), atol=1e-5)
    with pytest.raises(BatchRLError, match=r"shape \(60, 1\) or"):
        policy.q_values(states, np.zeros(60))

    diagnose = "diagnose", f"--base_dir={RUN}"
    assert "The run trained on" in failure(*diagnose, f"--held_out_dir={torques}")
    others = recorded("others.hdf5", gyms.Game("Pendulum-v1"), action_unit=2.0)
    assert "dataset_q peaks" in succeed(*diagnose, f"--held_out_dir={others}").out
    assert "Continuous CQL" in succeed("report", str(RUN), "--output_dir=report").out


def test_a_renderer_that_fails_is_named(succeed, failure):
    succeed(*continuous_flags(RUN, aim_data()), "--env_name=Aim-v0")
    said = failure("evaluate", f"--base_dir={RUN}", "--video=a.mp4")
    assert "Aim-v0 cannot be filmed: no display." in said and not Path("a.mp4").exists()


def test_two_datasets_of_one_name_are_neither_replicates_nor_one_sweep(succeed, failure):
    for folder, steps in (("a", 60), ("b", 61)):
        file = recorded(f"{folder}/data.hdf5", gyms.Game("Pendulum-v1"), steps=steps)
        succeed(*continuous_flags(f"{folder}/runs/Pendulum-v1/data.hdf5/seed_0", file), PENDULUM)
    succeed("report", "a", "b", "--output_dir=report")
    assert "2 runs in 2 groups" in Path("report/report.html").read_text()

    write_sweep(games=["Pendulum-v1"], datasets=["data.hdf5"])
    flags = "sweep", "sweep.toml", "--base_dir=a/runs"
    assert "1 finished" in succeed(*flags, "--data_dir=a").out
    assert "other data" in failure(*flags, "--data_dir=b")


def test_the_environments_limit_cuts_a_file_that_marks_no_time_outs(succeed):
    steps = {"observations": np.ones((400, 3)), "actions": np.full((400, 1), 2.0)}
    file = write_hdf5("a.hdf5", **steps, rewards=np.ones(400), terminals=np.zeros(400))
    assert (
        "398 transitions: all rows, in 2 episode(s)"
        in succeed(*continuous_flags(RUN, file), PENDULUM).out
    )


def test_without_an_environment_it_trains_within_the_datas_bounds(torques, capfd):
    runner = ContinuousRunner(num_iterations=1, training_steps=3)
    agent, reading = ContinuousCQLAgent(hidden_sizes=(4,)), TransitionDataset(batch_size=4)
    folder = runner.run_experiment(agent, dataset=torques, reading=reading)
    assert "eval_average_return" not in metrics_of(folder)[0]
    assert (
        batch_rl.load_policy(folder).action_high
        == np.abs(sources.read_continuous(torques).action).max()
    )
    assert "bounds are the data's" in capfd.readouterr().err
    with pytest.raises(BatchRLError, match="Train it with that environment"):
        analysis.evaluate(folder, game="Pendulum-v1")


def test_normalised_actions_give_the_same_run_and_must_be_declared(succeed, failure, torques):
    halves = recorded("halves.hdf5", gyms.Game("Pendulum-v1"), action_unit=2.0)

    def warnings(folder, file, are_normalized):
        binding = {"TransitionDataset.actions_are_normalized": are_normalized}
        return succeed(*continuous_flags(folder, file, binding), PENDULUM).err

    assert "warning" not in warnings("a", torques, False) + warnings("b", halves, True)
    assert_same_run(Path("a"), Path("b"))
    assert "actions_are_normalized = False meant?" in warnings("c", torques, True)
    said = failure(*continuous_flags("d", halves), PENDULUM)
    assert "Bind TransitionDataset.actions_are_normalized = True if" in said
    assert "warning" not in warnings("d", halves, False)


def test_the_originals_flags_are_the_last_bindings(succeed, torques):
    flags = (
        "--min_q_weight=2 --lagrange_thresh=7 --min_q_version=2 --policy_lr=0.01 --env=Pendulum-v1"
    )
    more = "--policy_eval_start=3", "--max_q_backup=True", "--deterministic_backup=False"
    succeed(*continuous_flags(RUN, torques, min_q_weight=9.0), *flags.split(), *more)
    record = json.loads((RUN / "run.json").read_text())
    names = "min_q_weight lagrange_thresh min_q_version policy_lr bc_iters max_q_backup"
    names += " deterministic_backup"
    found = [record["bindings"][f"ContinuousCQLAgent.{name}"] for name in names.split()]
    assert found == [2, 7, 2, 0.01, 3, True, False] and record["game"] == "Pendulum-v1"


@pytest.mark.slow
def test_with_no_data_it_records_pendulum_and_says_so(succeed):
    result = succeed(*continuous_flags(RUN, None))
    assert (
        result.out.startswith("DEMO") and "warning" not in result.err and metrics_of(RUN)[0]["demo"]
    )
    (file,) = Path("cache").rglob("*.hdf5")
    assert sources.read_continuous(file).returns.mean() > -300  # Random play scores about -1,200.
    assert scripted_pendulum.act(np.array([[1.0, 0, 0]])) == 0


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("hopper-medium-v2", "hopper_medium-v2.hdf5"),
        ("hopper-medium-replay-v2", "hopper_medium_replay-v2.hdf5"),
        ("hopper-medium-expert-v2", "hopper_medium_expert-v2.hdf5"),
        ("walker2d-medium-v2", "walker2d_medium-v2.hdf5"),
        ("walker2d-medium-replay-v0", "walker_mixed.hdf5"),
        ("walker2d-medium-expert-v1", "walker2d_medium_expert-v1.hdf5"),
        ("halfcheetah-medium-v0", "halfcheetah_medium.hdf5"),
        ("halfcheetah-medium-replay-v2", "halfcheetah_medium_replay-v2.hdf5"),
        ("halfcheetah-medium-expert-v2", "halfcheetah_medium_expert-v2.hdf5"),
        ("halfcheetah-random-v2", "halfcheetah_random-v2.hdf5"),
        (
            "antmaze-large-play-v2",
            "Ant_maze_hardest-maze_noisy_multistart_True_multigoal_False_sparse_fixed.hdf5",
        ),
    ],
)
def test_a_d4rl_name_picks_its_file_and_its_config(failure, tmp_path, name, file):
    """The weight, threshold and rewards are those of the authors' README and scripts."""
    job = from_gin.continuous_job(
        from_gin.Request(gin_bindings=[f"create_gym_environment.environment_name={name!r}"])
    )
    assert (job.game.name, job.agent.min_q_weight) == (name, 5)
    of_the_maze = job.agent.lagrange_thresh, job.agent.reward_scale, job.agent.reward_shift
    assert of_the_maze == ((5, 4, -2) if "ant" in name else (-1, 1, 0))
    assert f"belongs at {tmp_path}/d4rl/{file}" in failure("continuous", f"--env_name={name}")


@pytest.mark.slow
def test_a_sweep_over_d4rl_names_reports_one_method_with_normalised_scores(succeed, as_json):
    for name in ("hopper-medium-v2", "walker2d-medium-v2"):
        recorded(f"files/{d4rl.FILE_NAMES[name]}", d4rl.Task(name))
    write_sweep(games=["hopper-medium-v2", "walker2d-medium-v2"])
    flags = "sweep", "sweep.toml", "--base_dir=runs", "--data_dir=files"
    succeed(*flags)
    assert "2 runs in 1 group" in Path("runs/report/report.html").read_text()
    assert "2 finished" in succeed(*flags).out

    hopper = Path("runs/hopper-medium-v2/seed_0")
    assert "today's MuJoCo" in (hopper / "train.log").read_text()
    line = metrics_of(hopper)[-1]
    expected = 100 * (line["eval_average_return"] + 20.272305) / (3234.3 + 20.272305)
    assert line["eval_d4rl_score"] == pytest.approx(expected)
    assert as_json("evaluate", f"--base_dir={hopper}")["d4rl_score"] == pytest.approx(expected)
    assert f"{expected:.1f} (1)" in Path("runs/report/tables/normalized_last.md").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--env_name=Aim-v0"], "observations of size 3 and actions of size 1, but Aim-v0 has 1"),
        (["--env_name=CartPole-v1"], "must be a bounded Box"),
        (["--env_name=hoper-medium-v2"], "Did you mean hopper-medium-v2?"),
        (["--env_name=Pong"], "is Atari's"),
        (["--env=Pendulum-v1", "--env_name=Aim-v0"], "Give one"),
        (["--min_q_version=1"], "must be 2 or 3"),
        (["--min_q_weight=0", "--lagrange_thresh=5"], "which is 0"),
        (["--gin_files=configs/quantile_pong.gin"], "is for `batch-rl train`"),
        (["--dataset=nothing*.json"], "matches no file of steps"),
        (["--dataset="], "--dataset is empty"),
        (["--gin_bindings=ContinuousCQLAgent.qf_lr=1e30"], "diverged"),
    ],
)
def test_bad_input_is_named(failure, torques, flags, message):
    assert message in failure(*overriding(continuous_flags(RUN, torques), *flags))


def test_a_stored_continuous_checkpoint_opens():
    folder = ROOT / "tests/samples/formats/checkpoints_v1"
    policy, expected = (
        batch_rl.load_policy(folder / "continuous.npz"),
        json.loads((folder / "continuous_at_ones.json").read_text()),
    )
    np.testing.assert_allclose(policy.act(np.ones((1, 3))), expected["actions"], atol=1e-6)
    np.testing.assert_allclose(policy.q_values(np.ones((1, 3))), expected["q_values"], atol=1e-6)


@pytest.mark.slow
def test_one_sided_actions_get_one_sided_bounds_and_an_earlier_run_keeps_its_own(
    succeed, monkeypatch
):
    actions = np.linspace([0, -4, -2], [100, -1, 3], 20)
    steps = {"observations": np.ones((20, 1)), "rewards": np.ones(20), "terminals": np.ones(20)}
    file = write_hdf5("a.hdf5", actions=actions, **steps)

    def bounds(base_dir, iterations):
        succeed(*continuous_flags(base_dir, file, {"ContinuousRunner.num_iterations": iterations}))
        policy = batch_rl.load_policy(base_dir)
        return policy.action_low.tolist(), policy.action_high.tolist()

    assert bounds("new", 1) == ([0, -4, -3], [100, 0, 3])
    reach = np.float32([100, 4, 3])
    with monkeypatch.context() as earlier:
        earlier.setattr("batch_rl.training.offline.continuous._bounds", lambda *_: (-reach, reach))
        bounds("old", 1)
    assert bounds("old", 2) == ([-100, -4, -3], [100, 4, 3])
