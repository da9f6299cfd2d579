"""From files on disk to batches: formats, tokenizers and the input pipeline."""
