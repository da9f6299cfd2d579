"""Speed benchmarks and long training runs; see docs/benchmarks.md."""

import logging

from mmsum_jax import runtime

# As the command does, and before any benchmark imports JAX. The peers gain from it too.
runtime.configure()
logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS remarks on each corpus.
