"""One system from data to test scores: what `train` and each row of a table do."""

import logging
from typing import Any

from ml_collections import ConfigDict

from mmsum_jax import evaluate, metrics
from mmsum_jax.config import is_neural
from mmsum_jax.data.dataset import Dataset
from mmsum_jax.errors import UserError
from mmsum_jax.prepare import Source
from mmsum_jax.rundir import Record, Run

log = logging.getLogger(__name__)


def train_and_score(
  config: ConfigDict, run: Run, data: Dataset, source: Source, options: evaluate.Options
) -> dict[str, Any] | None:
  """Trains or resumes, then scores; None if the corpus lacks the split to score."""
  metrics.check(options.profile or data.profile, options.metrics)
  if "train" not in data.sizes and config.model.get("method") != "lead":
    raise UserError(
      f"The corpus has no training examples, only {' and '.join(data.sizes)} ones. Add "
      "some, or score a trained run on it with --mode=eval."
    )
  with run.writing():
    _claim(config, run, data, source)
    if is_neural(config):
      from mmsum_jax import train  # Only these systems wait for JAX.

      train.fit(config, run, data)
    if options.split not in data.sizes:
      log.info(
        f"The corpus has no {options.split} split, so decoding and scoring are skipped."
      )
      return None
    return evaluate.evaluate(config, run, data, options)


def _claim(config: ConfigDict, run: Run, data: Dataset, source: Source) -> None:
  """Refuses to mix two runs. One that stopped before it made anything starts again."""
  if run.last_step() or (run.exists() and (run.path / "eval").exists()):
    run.check_resumable(config, data)
  run.describe(config, Record.of(config, data, source))
