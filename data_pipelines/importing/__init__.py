"""Readers of users' scenes, and the steps from what they read to episodes."""
