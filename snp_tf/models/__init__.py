"""One folder for each model, with its config, its builder and its own layers."""
