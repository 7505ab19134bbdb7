"""Tensor operations without weights: fast convolutions, loops, chunks and gradients."""
