"""`export`: a policy that runs without batch_rl, or only the weights of a run."""

import importlib.util
import json
import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl import backend
from batch_rl.analysis import trained, weights
from batch_rl.envs import atari
from batch_rl.learning import continuous_policies as continuous
from batch_rl.learning import policies
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.arrays import Arrays, select
from batch_rl.training.stored_networks import EXPORTED, Choice, Stored
from batch_rl.util import anonymous, console, folders, quiet
from batch_rl.util.errors import BatchRLError

FORMAT_VERSION = 1
_NAMES = {"saved_model": "saved_model", "onnx": "policy.onnx", "weights": EXPORTED}
_ONNX_OPSET = 17
_NEEDS_EXTRA = "ONNX needs the onnx extra: pip install '.[onnx]'."


def export(
    base_dir: folders.Location,
    output_dir: folders.Location,
    *,
    checkpoint: Choice = None,
    formats: Sequence[str] | None = None,
    game: str | None = None,
    **description: Any,
) -> dict[str, Path]:
    """Writes a policy, with its scaling of the pixels, and gives the path of each format.

    Args:
        base_dir: a run folder, ours or the original's.
        output_dir: a new or empty folder.
        checkpoint: as for `batch_rl.load_policy`.
        formats: any of 'saved_model', 'onnx' and 'weights'. By default the first two, or only the
            first if the `onnx` extra is not installed.
        game: whose policy to write, if the run has several games. Its weights hold them all.
        description: `load_policy`'s keywords for the original's checkpoints.
    """
    formats, output = _formats(formats), folders.local_path(output_dir, "`output_dir`")
    if formats != ["weights"] and backend.name() != "tensorflow":
        raise BatchRLError(
            "export needs KERAS_BACKEND=tensorflow. It takes runs of either back end."
        )
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise BatchRLError(f"{output} is not an empty folder. Choose another `output_dir`.")
    whole = trained.open_run(base_dir, checkpoint, description)
    run = whole if formats == ["weights"] and not game else whole.for_game(game)
    if game and atari.find_game(game) != run.game_name:
        raise BatchRLError(
            f"{run.folder.path} was not trained on several games, so it needs no `game`."
        )
    network = run.stored.network
    facts = {
        "format_version": FORMAT_VERSION,
        **run.facts,
        "checkpoint": anonymous.without_paths(str(run.stored.path)),
        "game": run.game_name,
        "observation_shape": network.observation_shape,
        **(
            {"action_low": network.action_low, "action_high": network.action_high}
            if isinstance(network, ActorCritic)
            else {"num_actions": network.num_actions, "first_action": run.stored.first_action}
        ),
        "observation_dtype": network.spec.dtype,
        "frame_stack": network.spec.stack,
        "memory_size": network.memory_size,
    }
    if "weights" in formats:  # They are for sharing, so they name no folder at all.
        facts["checkpoint"] = run.stored.path.name
    if run.stored.games:
        facts["games"] = run.stored.games
    if network.table:
        facts |= {"columns": network.table.state_names, "actions": network.table.actions}

    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        for name in formats:
            _write(
                whole if name == "weights" else run, name, Path(scratch, _NAMES[name]).absolute()
            )
        Path(scratch, "policy.json").write_text(json.dumps(facts, indent=2) + "\n")
        for path in Path(scratch).iterdir():
            path.rename(output / path.name)
    return {name: output / _NAMES[name] for name in formats}


def _write(run: trained.Trained, format_name: str, path: Path) -> None:
    if format_name == "weights":
        return weights.write(run, path)
    with backend.select_device(None).as_default():
        (_write_onnx if format_name == "onnx" else _write_saved_model)(run.stored, path)


def _formats(asked: Sequence[str] | None) -> list[str]:
    has_onnx = importlib.util.find_spec("tf2onnx") is not None
    if asked is None:
        if not has_onnx:
            console.warn(f"writing only a SavedModel. {_NEEDS_EXTRA}")
        return ["saved_model", "onnx"] if has_onnx else ["saved_model"]
    asked = [asked] if isinstance(asked, str) else asked
    if not asked or set(asked) - set(_NAMES):
        raise BatchRLError(f"`formats` takes {', '.join(_NAMES)}, not {','.join(asked)!r}.")
    if "onnx" in asked and not has_onnx:
        raise BatchRLError(_NEEDS_EXTRA)
    return list(dict.fromkeys(asked))


def _function(stored: Stored, hold: Callable[[np.ndarray], Any]) -> tuple[Any, Arrays]:
    import tensorflow as tf  # noqa: PLC0415

    held = {name: hold(weight) for name, weight in select("online", stored.state).items()}

    network = stored.network

    def policy(*inputs: Any) -> Arrays:
        tensors = {name: tf.convert_to_tensor(weight) for name, weight in held.items()}
        if isinstance(network, ActorCritic):
            actions = continuous.mean_actions(network, tensors, *inputs)["actions"]
            if not network.num_critics:
                return {"actions": actions}
            values = continuous.q_values(network, tensors, inputs[0], actions[:, None])["q_values"]
            return {"q_values": values[:, 0], "actions": actions}
        found = policies.answers(network, tensors, stored.state["background"], *inputs)
        found["actions"] += stored.first_action
        # ONNX wants inputs and outputs of different names.
        return {name.replace("memory", "next_memory"): value for name, value in found.items()}

    inputs = [tf.TensorSpec((None, *network.observation_shape), network.spec.dtype, "states")]
    if network.memory_size:
        inputs.append(tf.TensorSpec((None, network.memory_size), name="memory"))
    return tf.function(policy, input_signature=inputs, autograph=False), held


def _write_saved_model(stored: Stored, path: Path) -> None:
    import tensorflow as tf  # noqa: PLC0415

    module = tf.Module()
    module.__call__, module.weights = _function(stored, tf.Variable)
    tf.saved_model.save(module, str(path), signatures=module.__call__)


def _write_onnx(stored: Stored, path: Path) -> None:
    with quiet.start_up():
        import onnx  # noqa: PLC0415  An extra.
        import tf2onnx  # noqa: PLC0415

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    function, _ = _function(stored, np.asarray)  # Tensors would become inputs.
    tf2onnx.convert.from_function(
        function, function.input_signature, _ONNX_OPSET, output_path=str(path)
    )
    try:
        onnx.checker.check_model(str(path))  # The converter leaves what it does not know as it is.
    except onnx.checker.ValidationError as error:
        raise BatchRLError(
            f"The network uses an operation that ONNX lacks ({str(error).splitlines()[0]}). "
            "`formats=saved_model` works."
        ) from error
