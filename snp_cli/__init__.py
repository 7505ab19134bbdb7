"""What the commands share: flags made from settings, short errors, and a quiet start."""
