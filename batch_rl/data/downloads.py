"""Fetches a run, or the start of each of its shards, in either of the dataset's layouts."""

from pathlib import Path

from batch_rl import _console
from batch_rl._errors import BatchRLError
from batch_rl.data import folders, output, rl_unplugged, selection, subsets
from batch_rl.data.folders import Folder
from batch_rl.data.manifests import Manifest
from batch_rl.data.output import Output
from batch_rl.data.replay import LOGS, NoShards, Replay


def fetch(source: str, game: str, run: int, fraction: float | None, output_dir: Path) -> Output:
    share = selection.resolve(None, fraction)
    folder = folders.at(source) / game
    refusal = None
    try:
        files = rl_unplugged.find_files(folder, run)
    except PermissionError as error:  # Some servers also say so of what they lack.
        files, refusal = {}, error
    if files:
        return _convert(folder, files, Manifest(f"{folder.address}/run_{run}", share), output_dir)

    try:
        mirror = Replay(folder / str(run))
    except PermissionError as error:
        raise _denied(refusal or error) from error
    except NoShards as error:
        if refusal:
            raise _denied(refusal) from error
        status = "" if isinstance(folder, folders.LocalFolder) else " (404)"
        raise BatchRLError(
            f"Not found{status}: {folder} has neither {rl_unplugged.file_name(run, 0)} nor shards "
            f"in {run}/{LOGS}. Check --game, --run and --source."
        ) from error
    return subsets.write(mirror, selection.resolve(mirror, fraction), output_dir)


def _denied(error: PermissionError) -> BatchRLError:
    return BatchRLError(
        f"{error.filename}: {error.strerror}. Name a copy that is open to you with --source; "
        "docs/data.md lists the known ones."
    )


def _convert(folder: Folder, files: dict[int, str], plan: Manifest, output_dir: Path) -> Output:
    fraction = plan.share.fraction
    with output.claim(output_dir, plan) as target:
        missing = {n: name for n, name in files.items() if n not in target.manifest.shards}
        if missing and target.manifest.shards:
            _console.note(f"Resuming: {len(target.manifest.shards)} shard(s) are written already.")
        # Asking for the sizes also finds a missing file before any long work.
        total = round(fraction * sum(folder.size(name) or 0 for name in missing.values()))
        too_short = []
        with _console.progress("Downloading", total, "bytes") as advance:
            for number, name in missing.items():
                entry = rl_unplugged.convert(folder, name, fraction, target.folder, number, advance)
                if entry:
                    target.add(number, entry, original_rows=round(entry.rows / fraction))
                else:
                    too_short.append(name)
        if not target.manifest.summary()["transitions"]:
            raise BatchRLError(f"A fraction of {fraction:g} of {plan.source} holds no transition.")
        if too_short:
            _console.warn(f"that fraction of {', '.join(too_short)} holds no transition.")
        target.publish()
        return target
