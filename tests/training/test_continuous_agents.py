"""IQL, TD3+BC and cloning through the commands."""

import json
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest
import small_games  # noqa: F401
from helpers import assert_same_run, metrics_of, write_hdf5

import batch_rl
from batch_rl import BatchRLError
from batch_rl.training import from_gin

AGENTS = ["iql", "td3_bc", "bc"]
RUN = Path("run")


def flags(agent_name, base_dir, data, **bindings):
    values = {
        "ContinuousAgent.hidden_sizes": (8,),
        "TransitionDataset.batch_size": 8,
        "TransitionDataset.actions_are_normalized": False,
        "ContinuousRunner.num_iterations": 2,
        "ContinuousRunner.training_steps": 7,  # Odd, so that a run stops between TD3's steps.
        "ContinuousRunner.evaluation_steps": 2,
    } | {name.replace("__", "."): value for name, value in bindings.items()}
    return (
        *("continuous", f"--agent_name={agent_name}", f"--base_dir={base_dir}"),
        *(f"--dataset={data}", "--env_name=Aim-v0"),
        *(f"--gin_bindings={name}={value!r}" for name, value in values.items()),
    )


def aim_data(name="aim.hdf5", reward_scale=1.0, steps=200):
    """One-step episodes. The best action is 2 + the observation, and the data's are uniform."""
    rng = np.random.default_rng(0)
    place, action = rng.uniform(-1, 1, (steps, 1)), rng.uniform(0, 4, (steps, 1))
    rewards = -reward_scale * (action - 2 - place) ** 2
    return write_hdf5(
        name, observations=place, actions=action, rewards=rewards, terminals=np.ones(steps, bool)
    )


@pytest.mark.slow
@pytest.mark.each_backend
@pytest.mark.parametrize(("name", "slope"), [("iql", 1), ("td3_bc", 1), ("bc", 0)])
def test_the_learners_find_the_best_action_and_cloning_the_mean(succeed, name, slope):
    own = {"TD3BCAgent__alpha": 10.0} if name == "td3_bc" else {}
    sizes = {"ContinuousRunner__training_steps": 2500, "TransitionDataset__batch_size": 128}
    sizes |= {"ContinuousAgent__hidden_sizes": (64, 64), "ContinuousAgent__policy_lr": 0.001}
    succeed(*flags(name, RUN, aim_data(steps=4000), **sizes, **own))
    places = np.array([[-0.7], [0], [0.7]])
    np.testing.assert_allclose(batch_rl.load_policy(RUN).act(places), 2 + slope * places, atol=0.2)


@pytest.mark.each_backend
@pytest.mark.parametrize("name", AGENTS)
def test_a_run_resumes_exactly(succeed, name):
    succeed(*flags(name, "whole", aim_data()))
    for count in (1, 2):
        succeed(*flags(name, RUN, "aim.hdf5", ContinuousRunner__num_iterations=count))
    assert_same_run(RUN, Path("whole"))


@pytest.mark.slow
@pytest.mark.parametrize("name", AGENTS)
def test_every_command_takes_their_runs(succeed, as_json, name):
    succeed(*flags(name, RUN, aim_data(), ContinuousAgent__standardize=True))
    scores = as_json("evaluate", f"--base_dir={RUN}")["episode_returns"]
    assert scores == metrics_of(RUN)[-1]["eval_episode_returns"]

    succeed("export", f"--base_dir={RUN}", "--output_dir=out", "--formats=onnx")
    session, policy = onnxruntime.InferenceSession("out/policy.onnx"), batch_rl.load_policy(RUN)
    states = np.float32([[-0.5], [0.9]])
    [actions] = session.run(["actions"], {"states": states})
    np.testing.assert_allclose(actions, policy.act(states), atol=1e-6)

    facts = as_json("diagnose", f"--base_dir={RUN}", "--fqe_updates=20")
    assert (facts["training"]["data_action_q"] is None) == (name == "bc") and facts["ranking"]
    assert "Checkpoint" in succeed("diagnose", f"--base_dir={RUN}", "--fqe_updates=0").out
    if name == "bc":
        with pytest.raises(BatchRLError, match="no critic"):
            policy.q_values(states)


def test_the_checkpoint_keeps_the_scales_of_observations_and_returns(succeed):
    """So data in other units gives the same policy, and values in those units."""
    own = {"ContinuousIQLAgent__return_range": 2.0, "ContinuousAgent__standardize": True}
    succeed(*flags("iql", "a", aim_data(), **own))
    with h5py.File("aim.hdf5", "r+") as file:
        file["observations"][:] = 100 * file["observations"][:] + 7
        file["rewards"][:] *= 50
    succeed(*flags("iql", "b", "aim.hdf5", **own))
    plain, scaled, places = (
        batch_rl.load_policy("a"),
        batch_rl.load_policy("b"),
        np.array([[-1.0], [1]]),
    )
    np.testing.assert_allclose(scaled.act(100 * places + 7), plain.act(places), atol=1e-4)
    np.testing.assert_allclose(
        scaled.q_values(100 * places + 7), 50 * plain.q_values(places), rtol=1e-3
    )


def test_a_warm_start_must_standardise_as_its_weights_did(succeed, failure):
    succeed(*flags("td3_bc", "a", aim_data()))
    other = flags("td3_bc", "b", "aim.hdf5", ContinuousAgent__standardize=False)
    assert "standardize = True" in failure(*other, "--init_checkpoint_dir=a")
    assert "another network" in failure(*flags("iql", "c", "aim.hdf5"), "--init_checkpoint_dir=a")


@pytest.mark.parametrize(
    ("name", "task", "expected"),
    [  # From the authors' configs.
        ("iql", "hopper-medium-v2", {"expectile": 0.7, "beta": 3, "return_range": 1000}),
        ("iql", "antmaze-umaze-v2", {"expectile": 0.9, "beta": 10, "reward_shift": -1}),
        ("iql", "pen-human-v1", {"beta": 0.5, "dropout": 0.1, "return_range": None}),
        ("td3_bc", "walker2d-expert-v2", {"alpha": 2.5, "standardize": True, "reward_shift": 0}),
        ("td3_bc", "antmaze-umaze-v2", {"reward_shift": -1}),
        ("bc", "door-cloned-v0", {"standardize": True}),
        ("cql", "door-human-v1", {"min_q_weight": 1, "bc_iters": 0}),
    ],
)
def test_a_d4rl_name_picks_each_agents_config(name, task, expected):
    binding = f"create_gym_environment.environment_name={task!r}"
    job = from_gin.continuous_job(from_gin.Request(gin_bindings=[binding], agent_name=name))
    assert {key: getattr(job.agent, key) for key in expected} == expected
    assert job.end_of_iteration(job.runner.num_iterations - 1) == 1_000_000


@pytest.mark.parametrize("name", AGENTS)
def test_a_baseline_is_one_method_in_all_of_d4rls_domains(name):
    """A report shows a config's settings as 'published', and any other by its value."""

    def presets(task):
        binding = f"create_gym_environment.environment_name={task!r}"
        request = from_gin.Request(gin_bindings=[binding], agent_name=name)
        return from_gin.continuous_job(request).presets

    assert presets("hopper-medium-v2") == presets("antmaze-umaze-v2") == presets("pen-human-v1")


def test_the_bindings_alone_can_choose_the_agent(succeed):
    named = flags("bc", RUN, aim_data(), ContinuousBCAgent__policy_lr=0.5)
    succeed(*(flag for flag in named if "agent_name" not in flag))
    assert json.loads((RUN / "run.json").read_text())["agent"] == "ContinuousBCAgent"


@pytest.mark.parametrize(
    ("name", "flag", "message"),
    [
        ("td3", "--seed=0", "Did you mean td3_bc?"),
        ("iql", "--min_q_weight=2", "is for CQL"),
        ("iql", "--gin_bindings=ContinuousIQLAgent.policy_decay_updates=13", "stop learning"),
        ("iql", "--gin_bindings=ContinuousIQLAgent.return_range=1.0", "different returns"),
        ("bc", "--gin_bindings=ContinuousBCAgent.qf_lr=0.1", "has no setting"),
    ],
)
def test_bad_input_is_named(failure, name, flag, message):
    assert message in failure(*flags(name, RUN, aim_data(reward_scale=0.0)), flag)
