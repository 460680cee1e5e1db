"""Films a policy, in colour."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw

from batch_rl import _console, _files
from batch_rl.envs import atari

_STEPS_PER_SECOND = 60 // atari.FRAME_SKIP  # The console's own pace.
_LONGEST_SECONDS = 120
_SCREEN_SIZE = (640, 420)  # Atari's pixels are about twice as wide as they are tall.
_CAPTION_HEIGHT = 28
_VIDEO_SIZE = (_SCREEN_SIZE[0], _SCREEN_SIZE[1] + _CAPTION_HEIGHT)


def film(
    path: Path,
    game: atari.Game,
    act: atari.Act,
    rng: np.random.Generator,
    max_steps: int,
    caption: str,
) -> None:
    """Writes an H.264 video of one episode, or of its first two minutes."""
    max_steps = min(max_steps, _LONGEST_SECONDS * _STEPS_PER_SECOND)
    picture = Image.new("RGB", _VIDEO_SIZE)
    ImageDraw.Draw(picture).text((8, _SCREEN_SIZE[1] + 4), caption, font_size=16)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "video.mp4")
        encoder = imageio_ffmpeg.write_frames(
            str(draft),
            _VIDEO_SIZE,
            fps=_STEPS_PER_SECOND,
            ffmpeg_log_level="error",
            output_params=["-preset", "veryfast"],
        )
        with contextlib.closing(encoder), _console.progress("Filming", max_steps, "steps") as bar:
            encoder.send(None)
            for screen in screens(game, act, rng, max_steps):
                picture.paste(
                    Image.fromarray(screen).resize(_SCREEN_SIZE, Image.Resampling.NEAREST)
                )
                encoder.send(picture.tobytes())
                bar(1)
        with _files.atomic_write(path) as file:
            file.write(draft.read_bytes())


def screens(
    game: atari.Game, act: atari.Act, rng: np.random.Generator, max_steps: int
) -> Iterator[np.ndarray]:
    """The colour screen after each step of one episode.

    An emulator gives one kind of picture, so a twin with the same seed follows the same actions.
    """
    seeds = atari.draw_seeds(rng, 1)
    played = atari.Emulators(game, seeds, max_steps)
    filmed = atari.Emulators(game, seeds, max_steps, full_screen=True)
    observation = played.first_observation
    while True:
        action = act(observation)
        step = played.step(action)
        yield filmed.step(action).observation[0, ..., -1]
        if step.episode_over[0]:
            return
        observation = step.observation
