"""Timers of a checkout of singhgautam/snp. Each is a script that prints its figures as JSON."""
