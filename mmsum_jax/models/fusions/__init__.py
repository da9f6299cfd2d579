"""Fusions: each maps the encoded streams to those that the decoder reads."""
