"""Decoders: each follows `summarizer.Decoder`."""
