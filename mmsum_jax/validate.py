"""Measures weights on the validation split while they train."""

from typing import Any

import jax
from ml_collections import ConfigDict

from mmsum_jax.console import progress
from mmsum_jax.data.collate import Reader, Tokenized
from mmsum_jax.data.pipeline import Batches
from mmsum_jax.data.schema import Examples
from mmsum_jax.decode import Decoding
from mmsum_jax.steps import Trainer

_SAMPLES = 4


class Validation:
  def __init__(
    self, config: ConfigDict, examples: Examples, reader: Reader, trainer: Trainer
  ):
    data, self._trainer = Tokenized(examples, reader, "validation"), trainer
    self._batches = Batches(
      data, config.train.batch_size, config.data.buckets, trainer.mesh
    )
    self._decoding = Decoding(config, trainer.model, reader)
    self._samples = [examples[index] for index in range(min(_SAMPLES, len(examples)))]

  def loss(self, params: Any) -> float:
    """The cross-entropy over all of the split's summary tokens."""
    bar = progress("Validating", self._batches, unit=" batches")
    terms = [jax.device_get(self._trainer.loss(params, batch)) for _, batch in bar]
    return sum(float(t.total) for t in terms) / sum(int(t.count) for t in terms)

  def samples(self, params: Any) -> list[str]:
    """The first few references, each followed by the model's summary."""
    summaries, lines = self._decoding(params, self._samples, None), []
    for example, summary in zip(self._samples, summaries, strict=True):
      lines += [f"reference: {example.summary}", f"summary: {summary}", ""]
    return lines
