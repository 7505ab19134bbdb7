"""What trainers.evaluate does: score runs on one exam, stage demonstrations, and report."""
