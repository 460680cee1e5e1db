"""Runs an online job, which fills `<base_dir>/replay_logs` as it goes."""

import dataclasses
import math
import shlex
from pathlib import Path

from batch_rl.baselines._job import Job
from batch_rl.baselines.agents._base import Parts
from batch_rl.data.sampling.replay_memory import ReplayMemory
from batch_rl.data.shards import episodes, manifests, replay
from batch_rl.data.shards.parts import Part
from batch_rl.data.writing.output import Output
from batch_rl.data.writing.recorder import Recorder
from batch_rl.envs import recording
from batch_rl.launch import claims, devices
from batch_rl.util import console, folders
from batch_rl.util.errors import BatchRLError


def train(job: Job) -> Path:
    device = devices.select(job)
    from batch_rl.experiment.online.run import OnlineRun  # They need the tensor library.
    from batch_rl.experiment.online.trainer import OnlineTrainer
    from batch_rl.launch import looping
    from batch_rl.learning import descriptions

    game, runner, last_step = (
        job.game,
        job.runner,
        job.updates_through(job.runner.num_iterations - 1),
    )
    assert game and isinstance(job.seeds, int)
    with claims.claim(job) as claim, device.as_default():
        plan = recording.manifest(
            game, job.agent._gin_name, job.seeds, max_steps_per_episode=runner.max_steps_per_episode
        )
        output = _open_logs(claim.base_dir / replay.LOGS, plan, bool(claim.records[job.seeds]))
        _introduce(job, claim, devices.describe(job, device), output)
        claim.write_records(None, devices.describe(job, device))

        checkpoint = claim.starts[job.seeds].checkpoint
        goes_on = checkpoint and checkpoint.position.updates < last_step
        wanted_rows = job.buffer.replay_capacity if goes_on else 0
        agent, network = job.agent._build(
            Parts(game, device, job.buffer, lambda memory: _refill(memory, output, wanted_rows))
        )
        schedule = dataclasses.replace(looping.schedule(job, math.inf), unit="step")
        if last_step >= getattr(job.agent, "total_steps", math.inf):
            schedule = dataclasses.replace(schedule, how_to_go_on="Its learning rate has run out.")
        with Recorder(output, runner.rows_per_shard, job.agent._gin_name) as recorder:
            trainer = OnlineTrainer(
                agent,
                game,
                recorder,
                num_envs=job.agent.num_envs,
                max_episode_steps=runner.max_steps_per_episode,
                steps_at_once=job.agent._steps_at_once,
                last_step=last_step,
                earlier_shards=len(output.manifest.shards),
            )
            looping.iterate(
                claim,
                trainer,
                device,
                schedule=schedule,
                evaluation=looping.evaluation(job, game, job.agent._evaluation_epsilon),
                policy=descriptions.describe(network) if network else {},
                run_class=OnlineRun,
            )
        console.report(
            f"Recorded {output.manifest.summary()['transitions']:,} transitions in "
            f"{len(output.manifest.shards)} shard(s). Use: "
            f"--replay_dir={shlex.quote(str(claim.base_dir))}"
        )
        return claim.base_dir


def _open_logs(folder: Path, plan: manifests.Manifest, is_resumed: bool) -> Output:
    """The shards are there to be read as soon as each is finished."""
    folder.mkdir(exist_ok=True)
    if any(folder.glob("*.gz")) and not is_resumed:
        raise BatchRLError(f"{folder} already holds data. Choose another --base_dir.")
    for left_by_a_kill in folder.glob(".*.partial"):
        left_by_a_kill.unlink()
    has_manifest = (folder / manifests.FILE_NAME).exists()
    earlier = manifests.read(folders.LocalFolder(folder)) if is_resumed and has_manifest else None
    if earlier is None and any(folder.glob("*.gz")):  # Its shards would be written over.
        raise BatchRLError(f"{folder} has lost its {manifests.FILE_NAME}. Restore it to resume.")
    output = Output(folder, earlier or plan)
    output.manifest.write(folder)
    return output


def _refill(memory: ReplayMemory, output: Output, wanted_rows: int) -> None:
    """The recording is the replay buffer's checkpoint."""
    if not (wanted_rows and output.manifest.shards):
        return
    logs = replay.Replay(output.folder)
    parts: list[Part] = []
    for shard in map(logs.shard, reversed(logs.numbers)):
        parts.insert(0, Part(shard, [(0, shard.num_rows)]))
        steps = shard.num_rows - shard.padding * len(output.manifest.shards[shard.number].returns)
        if (wanted_rows := wanted_rows - steps) <= 0:
            break
    with console.progress("Refilling the replay", sum(p.num_rows for p in parts), "rows") as bar:
        for episode in episodes.read(parts, fragments=False):
            memory.add_episode(episode)
            bar(len(episode.actions) + parts[0].shard.padding)


def _introduce(job: Job, claim: claims.Claim, device: str, output: Output) -> None:
    assert job.game
    runner = job.runner
    facts = {
        "Agent": f"{job.agent._gin_name}, in {job.agent.num_envs} environment(s)",
        "Game": f"{job.game.name}, {job.game.num_actions} actions, {claim.seeds_in_words}",
        "Device": device,
        "Plan": f"{runner.num_iterations:,} iteration(s) of {runner.training_steps:,} steps",
        "Folder": claim.place_in_words,
        "Data": output.folder,
    }
    console.report(console.aligned(facts))
