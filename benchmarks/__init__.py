"""Speed benchmarks and long training runs; see docs/benchmarks.md."""

import logging

logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS remarks on each corpus.
