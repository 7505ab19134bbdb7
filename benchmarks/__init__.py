"""Speed and memory, measured through the commands and exports that users call."""
