"""Grids, reading, writing, tiling and execution."""
