"""Records the frames that benchmarks/frame_store.py measures, with the best play at hand.

Pong and Breakout have players that follow the ball; Breakout's steers at every emulator frame.
The other games get bursts of random moves. All but Pong have their lives written back into RAM, so
that they reach later levels and their busier screens. So the frames are real, but do not train on
these recordings.
"""

import argparse
from pathlib import Path

import ale_py
import numpy as np

from batch_rl.data import ReplayWriter
from batch_rl.data.writing import preprocessing
from batch_rl.envs import atari, scripted_pong

GAMES = ("Pong", "Breakout", "Qbert", "Seaquest", "Asterix")
_EPSILON = 0.02
_STEPS_PER_SHARD = 100_000
_STEPS_PER_EPISODE = 4000
_LIVES = {"Breakout": 57, "Qbert": 8, "Seaquest": 59, "Asterix": 83}  # Addresses in RAM.
_BREAKOUT_PADDLE, _BREAKOUT_BALL_X, _BREAKOUT_BALL_Y = 70, 99, 101
_SEAQUEST_DIVERS, _SEAQUEST_UP_AND_FIRE = 62, 10


class Player:
    def __init__(self, game: str) -> None:
        self._game, self._rng = game, np.random.default_rng(0)
        self._ale = ale_py.ALEInterface()
        self._ale.setInt("random_seed", 0)
        self._ale.loadROM(str(ale_py.roms.get_rom_path(game.lower())))
        self.actions = self._ale.getMinimalActionSet()
        self._burst = 0

    def play_episode(self, writer: ReplayWriter, max_steps: int) -> tuple[int, float]:
        ale = self._ale
        ale.reset_game()
        screen, ram_at_start = ale.getScreenGrayscale(), ale.getRAM()
        frame, total = np.zeros(atari.SPEC.shape, np.uint8), 0.0
        for step in range(max_steps):
            frame_before, frame = frame, preprocessing.as_frames(screen[None], reduce=True)[0]
            if self._game in _LIVES:
                ale.setRAM(_LIVES[self._game], ram_at_start[_LIVES[self._game]])
            action = self._choose(step, np.stack([frame_before, frame], -1))

            reward = sum(self._act(action) for _ in range(atari.FRAME_SKIP - 1))
            screen = ale.getScreenGrayscale()
            reward += self._act(action)
            screen = np.maximum(screen, ale.getScreenGrayscale())
            total += reward
            writer.add(frame, action, reward, game_over=ale.game_over(), cut=step == max_steps - 1)
            if ale.game_over():
                break
        return step + 1, total

    def _act(self, action: int) -> float:
        if self._game == "Breakout":
            ram = self._ale.getRAM().astype(int)
            miss = ram[_BREAKOUT_BALL_X] + ram[_BREAKOUT_PADDLE] - 243  # Its knob counts leftwards.
            action = 1 if ram[_BREAKOUT_BALL_Y] == 0 else 2 if miss > 3 else 3 if miss < -3 else 0
        return float(self._ale.act(self.actions[action]))

    def _choose(self, step: int, frames: np.ndarray) -> int:
        if self._rng.random() < _EPSILON:
            return int(self._rng.integers(len(self.actions)))
        if self._game == "Pong":
            return int(scripted_pong.act(frames[None])[0])
        if self._game == "Seaquest" and step % 700 >= 660:  # Surfacing with six divers: next level.
            if step % 700 == 660:
                self._ale.setRAM(_SEAQUEST_DIVERS, 6)
            return _SEAQUEST_UP_AND_FIRE
        if self._rng.random() < 0.2:
            first = _SEAQUEST_UP_AND_FIRE if self._game == "Seaquest" else 0  # Always firing.
            self._burst = int(self._rng.integers(first, len(self.actions)))
        return self._burst


def record(folder: Path, game: str, num_frames: int) -> None:
    player, returns = Player(game), []
    with ReplayWriter(folder / game, rows_per_shard=_STEPS_PER_SHARD) as writer:
        while num_frames > 0:
            steps, total = player.play_episode(writer, min(num_frames, _STEPS_PER_EPISODE))
            num_frames -= steps
            returns.append(total)
    print(f"{game}: mean return {np.mean(returns):,.1f} over {len(returns)} episodes", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=1_000_000, help="of each game")
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    flags = parser.parse_args()
    for name in flags.games:
        record(flags.folder, name, flags.frames)
