"""Forecasts from a table of readings. Start from `forecaster.Forecaster`."""
