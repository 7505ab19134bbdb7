"""The Keras layers that models are built from."""
