"""The objects design: a tracker for a few things on a flat canvas."""
