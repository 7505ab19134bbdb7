"""Training a model: the plan, the loop, one update, schedules and checkpoints."""
