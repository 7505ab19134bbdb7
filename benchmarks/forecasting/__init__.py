"""The accuracy and the cost of forecasts from tables, through the public `Forecaster` alone."""
