"""Internal. The iteration loop and the run folder, for every kind of agent."""
