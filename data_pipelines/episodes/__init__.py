"""The stored form of episodes, and the pipelines that read them."""
