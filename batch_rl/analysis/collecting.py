"""`collect`: records fixed policies."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from batch_rl import backend
from batch_rl.analysis import collecting_continuous
from batch_rl.analysis.behavior_policies import BUILT_IN, BehaviorPolicy
from batch_rl.config import user_code
from batch_rl.data.writing import output
from batch_rl.data.writing.output import Output
from batch_rl.data.writing.recorder import Recorder
from batch_rl.envs import atari, catalog, d4rl, gyms, recording
from batch_rl.envs.games import Game
from batch_rl.runs import run_folder
from batch_rl.training.loop.interrupts import Interrupted, StopRequests
from batch_rl.util import console, folders, kinds, seeding
from batch_rl.util.errors import BatchRLError

_MAX_ENVS = 16
_STEPS_PER_ENV = 10_000  # Each environment's last episode is truncated.


def collect(
    *,
    output_dir: str,
    steps: int,
    policy: Sequence[str],
    game: str | None,
    epsilon: Sequence[float],
    checkpoint: str | None,
    seed: int,
    num_envs: int | None,
    sticky_actions: bool,
    max_steps_per_episode: int,
    rows_per_shard: int,
    frame_stack: int | None = None,
) -> Output | collecting_continuous.Recorded:
    """Several policies share the steps equally, and each has shards of its own."""
    kinds.POSITIVE_COUNT.check("`steps`", steps)
    kinds.COUNT.check("`seed`", seed)
    kinds.optional(kinds.EMULATORS).check("`num_envs`", num_envs)
    kinds.EPISODE_STEPS.check("`max_steps_per_episode`", max_steps_per_episode)
    kinds.POSITIVE_COUNT.check("`rows_per_shard`", rows_per_shard)
    kinds.optional(kinds.STACK).check("`frame_stack`", frame_stack)
    folder = folders.local_path(output_dir, "`output_dir`")
    policies = _policies(policy, epsilon, checkpoint, game)
    played = _game(game, policies, sticky_actions, frame_stack)
    num_envs = num_envs or min(_MAX_ENVS, max(1, steps // len(policies) // _STEPS_PER_ENV))
    if steps // len(policies) <= num_envs:
        raise BatchRLError(
            f"`steps` must give each policy more steps than its {num_envs} environment(s), or they "
            "hold no transition."
        )
    quotas = [(steps + i) // len(policies) for i in reversed(range(len(policies)))]
    label = " + ".join(each.label for each in policies)
    details: dict[str, Any] = {
        "steps": steps,
        "num_envs": num_envs,
        "max_steps_per_episode": max_steps_per_episode,
        "players": [
            {"policy": each.name, "epsilon": each.epsilon, "steps": quota, **each.fingerprint}
            for each, quota in zip(policies, quotas, strict=True)
        ],
    }
    if isinstance(played, gyms.Game) and played.is_continuous:
        details |= {**played.facts, "policy": label, "seed": seed}
        with _device(policies):
            return collecting_continuous.collect(folder, played, policies, quotas, details)
    plan = recording.manifest(played, label, seed, **details)
    labels = [each.label for each in policies]
    if len(policies) > 1:
        labels = [f"{number}: {label}" for number, label in enumerate(labels, start=1)]

    with output.claim(folder, plan) as target, _device(policies), StopRequests() as stop:
        left = [
            quota - _stored(target, played, key) for key, quota in zip(labels, quotas, strict=True)
        ]
        if 0 < sum(left) < steps:
            console.note(f"Resuming: {steps - sum(left):,} steps are recorded already.")
        with console.progress("Recording", steps, "steps", steps - sum(left)) as advance:

            def on_steps(count: int) -> None:
                advance(count)
                if stop.received:
                    raise Interrupted(
                        f"Stopped by {stop.received.name}, with nothing lost. To resume, run the "
                        "same command.",
                        stop.received,
                    )

            for i, each in enumerate(policies):
                if left[i] > 0:
                    rng = seeding.generator(seed, seeding.Purpose.COLLECTING, steps - sum(left))
                    with Recorder(target, played.spec, rows_per_shard, labels[i]) as recorder:
                        games = recording.RecordedGames(
                            played, num_envs, max_steps_per_episode, recorder, rng
                        )
                        games.play(each.vector_policy(played), each.epsilon, left[i], on_steps)
                    left[i] = 0
        target.publish()
        return target


def _stored(target: Output, game: Game, label: str) -> int:
    padding = game.spec.padding
    own = (entry for entry in target.manifest.shards.values() if entry.policy == label)
    return sum(entry.rows - padding * len(entry.returns) for entry in own)


def _policies(
    names: Sequence[str], epsilons: Sequence[float], checkpoint: str | None, game: str | None
) -> list[BehaviorPolicy]:
    if len(epsilons) not in (0, 1, len(names)):
        raise BatchRLError(f"Give `epsilon` once, or once for each of the {len(names)} policies.")
    if checkpoint and set(names) <= set(BUILT_IN):
        raise BatchRLError("`checkpoint` needs a run folder as `policy`.")
    checked = [kinds.PROBABILITY.check("`epsilon`", value) for value in epsilons] or [None]
    return [
        BehaviorPolicy.named(name, checked[i % len(checked)], checkpoint, game)
        for i, name in enumerate(names)
    ]


def _game(
    name: str | None,
    policies: Sequence[BehaviorPolicy],
    sticky_actions: bool,
    frame_stack: int | None,
) -> Game:
    runs = [each.run for each in policies if each.run]
    files = {each.name for each in policies if each.file}
    name = name or next((n for n, file in d4rl.FILE_NAMES.items() if file in files), None)
    if name is None and not runs:
        raise BatchRLError("`game` needs a value, such as Pong or CartPole-v1.")
    name = name or runs[0].game(None).name
    game = catalog.find(user_code.register_environment(name), sticky_actions)
    if isinstance(game, gyms.Game):
        game = dataclasses.replace(game, frame_stack=frame_stack)
        game = game.seen_as(runs[0].stored.network.spec) if runs and not frame_stack else game
    if isinstance(game, atari.Game) and runs:
        game = run_folder.on_its_rom(game, runs[0].record)
    for each in policies:
        each.check(game)
    if frame_stack and game.spec.stack != frame_stack:
        raise BatchRLError(f"`frame_stack` is for Gymnasium's images, and not for {game.name}.")
    return game


def _device(policies: Sequence[BehaviorPolicy]) -> contextlib.AbstractContextManager[None]:
    if not any(each.run for each in policies):
        return contextlib.nullcontext()
    return backend.select_device(0).as_default()
