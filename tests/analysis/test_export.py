"""`export`, read back by a process that cannot import batch_rl."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import states_at, tiny_flags

from batch_rl import analysis, load_policy

READER = """
import json, sys
sys.modules.update(batch_rl=None, gin=None)
import numpy as np, onnxruntime, tensorflow as tf

states, results = np.load("states.npy"), {}
for folder in sys.argv[1:]:
    saved = tf.saved_model.load(f"{folder}/saved_model")
    session = onnxruntime.InferenceSession(f"{folder}/policy.onnx")
    names = ["q_values", "actions"]
    results[folder] = [
        [np.asarray(array).tolist() for array in arrays]
        for arrays in (
            map(saved(states).get, names),
            map(saved.signatures["serving_default"](states=tf.constant(states)).get, names),
            session.run(names, {"states": states}),
        )
    ]
print(json.dumps(results))
"""


@pytest.mark.slow
def test_both_formats_give_the_policys_values_and_actions(train, command, failure, original):
    recorded = json.loads((original / "expected.json").read_text())
    np.save("states.npy", states := states_at(recorded["rows"]))
    assert command("export", f"--base_dir={original}", "--output_dir=original").code == 0
    expected = {"original": (recorded["q_values"], np.argmax(recorded["q_values"], axis=1))}

    for config, agent, settings in [
        ("bcq", "BCQ", {"subtract_background": True, "pixel_scale": 2.0, "threshold": 0.99}),
        ("c51", "Rainbow", {"normalize_features": True}),
    ]:
        bindings = {f"FixedReplay{agent}Agent.{name}": value for name, value in settings.items()}
        impala = [
            f"--gin_bindings=FixedReplay{agent}Agent.torso=@ImpalaTorso()",
            "--gin_bindings=ImpalaTorso.filters=(2,2,2)",
        ]
        train(
            *tiny_flags(f"run_{config}", bindings, config=f"configs/{config}.gin", agent=agent),
            *impala * (config == "c51"),
        )
        analysis.export(f"run_{config}", config)
        policy = load_policy(f"run_{config}")
        expected[config] = policy.q_values(states), policy.act(states)
    assert (expected["bcq"][0].argmax(axis=1) != expected["bcq"][1]).any()

    result = subprocess.run(
        [sys.executable, "-c", READER, *expected], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    for folder, ways in json.loads(result.stdout).items():
        for q_values, actions in ways:
            np.testing.assert_allclose(q_values, expected[folder][0], rtol=1e-4, atol=1e-5)
            np.testing.assert_array_equal(actions, expected[folder][1])
    assert json.loads(Path("bcq/policy.json").read_text())["game"] == "Pong"

    flags = ["export", "--base_dir=run_bcq"]
    assert "not an empty folder" in failure(*flags, "--output_dir=c51")
    assert "saved_model, onnx, weights" in failure(*flags, "--output_dir=new", "--formats=tflite")
