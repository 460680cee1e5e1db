"""Internal. The emulator, and what is done in it: evaluation, recording and video."""
