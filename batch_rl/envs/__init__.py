"""Internal. Atari and Gymnasium, and what is done in them: evaluation, recording and video."""
