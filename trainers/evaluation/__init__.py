"""What trainers.evaluate does: score runs on one held_out, stage demonstrations, and report."""
