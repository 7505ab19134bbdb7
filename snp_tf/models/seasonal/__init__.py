"""The seasonal model: a bounded memory of readings, which a network reads by lag and by phase."""
