"""The `kalman` model: a function is its values at a few anchors, filtered exactly in float64."""
