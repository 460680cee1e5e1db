"""Runs `batch-rl diagnose`."""

import json
from typing import Any

from absl import flags

from batch_rl import analysis
from batch_rl.cli import _trained
from batch_rl.util import console

_ROWS = {
    "transitions": ("Transitions looked at", ",d"),
    "agreement": ("The policy takes the data's action", ".1%"),
    "policy_action_q": ("Q of the policy's action", ".3f"),
    "data_action_q": ("Q of the data's action", ".3f"),
    "observed_return": ("The discounted return that followed", ".3f"),
    "q_minus_return": ("That Q, less that return", "+.3f"),
    "rms_td_error": ("TD error, root mean square", ".3f"),
}
_FIRST_STEPS = {
    "fqe": "The policy's, by fitted Q evaluation",
    "own_q": "The policy's, by its own Q",
    "observed_return": "What the data's player got",
}
_WEIGHED = {
    "ordinary": "Ordinary",
    "weighted": "Weighted",
    "effective_sample_size": "Effective sample size",
    "mean_weight": "Mean weight, which should be near 1",
}
_FEWEST_TO_TRUST = 30


def run(values: flags.FlagValues) -> None:
    facts = analysis.diagnose(**_trained.arguments(values))
    console.report(json.dumps(facts) if values.json else "\n".join(_lines(facts)))


def _lines(facts: dict[str, Any]) -> list[str]:
    def row(label: str, form: str, *numbers: float | None) -> list[str]:
        return [label, *("n/a" if number is None else format(number, form) for number in numbers)]

    training, held_out, first = facts["training"], facts["held_out"] or {}, facts["first_steps"]
    lines = [f"Checkpoint: {_trained.checkpoint_line(facts)}", ""]
    rows = [row(*how, training[key], held_out.get(key)) for key, how in _ROWS.items()]
    lines += _aligned([["", "training", "held out"], *rows])
    if not held_out:
        lines.append(
            "No episode is held out. Pass --held_out_dir, or train on a share of the folder."
        )
    lines += ["", f"The discounted return from the start of {first['episodes']:,} episode(s)"]
    lines += _aligned([row(label, ".3f", first[key]) for key, label in _FIRST_STEPS.items()])
    if weighed := facts["importance_sampling"]:
        lines += ["", f"The policy's, by importance sampling of {weighed['episodes']:,} episode(s)"]
        lines += _aligned([row(label, ".4g", weighed[key]) for key, label in _WEIGHED.items()])
        if weighed["effective_sample_size"] < _FEWEST_TO_TRUST:
            lines.append("Too few episodes carry weight for either estimate to be trusted.")
        elif not 0.5 < (weighed["mean_weight"] or 0) < 2:
            lines.append("The data lacks much of what this policy does, so trust neither estimate.")
    lines += ["", _advice(facts)]
    if facts["plot"]:
        lines.append(f"Plot: {facts['plot']}")
    return lines


def _aligned(rows: list[list[str]]) -> list[str]:
    """The columns widen for the long numbers of a run that diverged."""
    width = max(10, *(len(cell) + 2 for _, *cells in rows for cell in cells))
    return [f"{label:<38}" + "".join(c.rjust(width) for c in cells) for label, *cells in rows]


def _advice(facts: dict[str, Any]) -> str:
    if facts["training"]["data_action_q"] is None:
        return "Behaviour cloning has no Q-values, so no checkpoint can be recommended by them."
    if not (peak := facts["recommended"]):
        return "The run has logged no dataset_q, so no checkpoint can be recommended by it."
    course = (
        f"dataset_q peaks at {peak['dataset_q']:.3f} after {peak['updates']:,} updates, and ends "
        f"at {peak['last_dataset_q']:.3f}."
    )
    if peak["is_only_the_start"]:
        return (
            f"{course}\nValues start near 0 and sink to negative returns, so this peak says "
            "little. No checkpoint is recommended."
        )
    place = peak["checkpoint"] and f"{peak['checkpoint']} (--checkpoint=peak)"
    reading = "A clear rise and then a fall suggests overfitting."
    if not peak["has_penalty"]:
        reading = "Without a penalty, overestimation raises it too, so the peak says little."
    return f"{course}\n{reading}\nRecommended: {place or 'that checkpoint, but it was not kept'}"
