"""Encoders: each maps one stream to another of the same length."""
