"""Scores summaries as the papers' own tools do. Nothing here imports JAX."""

from mmsum_jax.metrics.scoring import check, measure, score

__all__ = ["check", "measure", "score"]
