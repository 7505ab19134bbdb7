"""Run folders, checkpoints and the names of weights."""
