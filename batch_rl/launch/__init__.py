"""Internal. What all training commands do between their flags and the iteration loop."""
