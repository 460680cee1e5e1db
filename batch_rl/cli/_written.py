"""How the data commands report what they wrote."""

import dataclasses
import json
import shlex
import statistics

from batch_rl.data.writing.output import Output
from batch_rl.util import console


def returns_in_words(returns: list[float]) -> str:
    return (
        f"{statistics.fmean(returns):,.1f} ({min(returns):g} to {max(returns):g}) in the "
        f"{len(returns):,} episode(s) that were played out"
    )


def report_written(target: Output, as_json: bool) -> None:
    manifest, folder = target.manifest, str(target.folder.parent)
    summary = {"output_dir": folder, "shards": len(manifest.shards), **manifest.summary()}
    if manifest.recording:
        summary["raw_returns"] = manifest.returns_of_whole_episodes()
    if manifest.alignment:
        summary["alignment"] = dataclasses.asdict(manifest.alignment)
    if as_json:
        console.report(json.dumps(summary))
        return
    counts = "{transitions:,} transitions in {rows:,} rows and {shards} shard(s)".format(**summary)
    facts = {
        "Data": f"{counts}: {manifest.subset}",
        "From": manifest.source,
    }
    if summary.get("raw_returns"):
        facts["Return"] = returns_in_words(manifest.returns_of_whole_episodes())
    if manifest.alignment:
        facts["Rewards"] = str(manifest.alignment)
    facts["Use"] = f"--replay_dir={shlex.quote(folder)}"
    console.report(console.aligned(facts))
