"""Runs `batch-rl collect`."""

import json
import shlex

from absl import flags

from batch_rl.analysis import collecting
from batch_rl.analysis.collecting_continuous import Recorded
from batch_rl.cli import _trained, _written
from batch_rl.data.data_record import RECORDED_ANEW
from batch_rl.data.importers import sources
from batch_rl.data.importers.continuous_steps import ContinuousSteps
from batch_rl.util import console


def run(values: flags.FlagValues) -> None:
    keywords = values.flag_values_dict()
    head_file = keywords.pop("head_file")
    if head_file:
        _trained.import_head(head_file)
    as_json = keywords.pop("json")
    written = collecting.collect(**keywords)
    if isinstance(written, Recorded):
        _report_file(written, as_json)
    else:
        _written.report_written(written, as_json)


def _report_file(written: Recorded, as_json: bool) -> None:
    steps = ContinuousSteps.of(sources.read_continuous(written.path, None))
    count, how = len(steps.reward), written.recording
    returns = steps.whole_returns(written.time_limit).tolist()
    if as_json:
        summary = {"dataset": str(written.path), "transitions": count, "raw_returns": returns}
        return console.report(json.dumps(summary))
    facts = {
        "Data": f"{count:,} transitions" + f", {RECORDED_ANEW}" * how["is_recorded_anew"],
        "From": f"{how['game']}, played by {how['policy']}",
        "Return": _written.returns_in_words(returns) if returns else "no episode was played out",
        "Use": shlex.join([f"--dataset={written.path}", f"--env_name={how['game']}"]),
    }
    console.report(console.aligned(facts))
