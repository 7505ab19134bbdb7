"""The Keras layers that several models share. Each takes explicit sizes, and works alone."""
