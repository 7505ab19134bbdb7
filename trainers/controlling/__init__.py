"""Learning to control an environment: playing episodes, and training on them."""
