"""A system is an encoder for each stream, one fusion and one decoder."""
