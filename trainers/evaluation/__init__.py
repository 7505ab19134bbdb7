"""The parts of trainers.evaluate: it scores runs on held-out episodes, and writes a report."""
