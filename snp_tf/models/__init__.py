"""One folder for each model, with its config, builder and own layers. See `registry`."""
