"""Multimodal summarisation in JAX and Flax."""
