"""Internal. Atari datasets stored as joystick inputs, from which the emulator draws the frames."""
