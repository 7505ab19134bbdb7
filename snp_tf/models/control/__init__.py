"""A small world model with a value, which `trainers.control` learns while it acts."""
