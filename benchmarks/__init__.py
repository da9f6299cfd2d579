"""Speed benchmarks and long training runs; see docs/benchmarks.md."""

import os

from mmsum_jax import runtime

# As the command does, and before any benchmark imports JAX.
runtime.configure()
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Room for the peer.
