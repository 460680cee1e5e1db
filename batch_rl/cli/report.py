"""Runs `batch-rl report`."""

from absl import flags

from batch_rl import analysis
from batch_rl.util import console
from batch_rl.util.errors import UsageError


def run(values: flags.FlagValues, *folders: str) -> None:
    options = {name: v for name, v in values.flag_values_dict().items() if v is not None}
    options["references"] = dict(map(_parsed, options.pop("reference")))
    console.report(str(analysis.report(folders, **options)))


def _parsed(reference: str) -> tuple[str, tuple[float, float]]:
    game, _, scores = reference.rpartition("=")
    low, _, high = scores.partition(":")
    try:
        return game.strip(), (float(low), float(high))
    except ValueError:
        raise UsageError(
            f"--reference takes GAME=LOW:HIGH, such as CartPole-v1=22:500, not {reference!r}."
        ) from None
