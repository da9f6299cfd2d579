"""Flax layers, each one idea. Shapes follow the legend in `structs`."""
