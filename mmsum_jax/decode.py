"""Summarises examples with a neural model: batches, searches and detokenises."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from mmsum_jax import sharding
from mmsum_jax.console import progress
from mmsum_jax.data.collate import Reader, Tokenized
from mmsum_jax.data.pipeline import Batches
from mmsum_jax.data.schema import Examples
from mmsum_jax.data.tokenizers import END, NEVER_WRITTEN, START
from mmsum_jax.models.summarizer import Summarizer
from mmsum_jax.search import BeamSearch, Found
from mmsum_jax.structs import Batch

_LENGTH_MULTIPLE = 32  # Coarse, so that new inputs tend to meet compiled shapes.


def search_step(
  model: Summarizer, settings: ConfigDict
) -> Callable[[Any, Batch], Found]:
  """The jitted search over a batch, encoder included; `settings` is `config.decode`."""
  search = BeamSearch(
    settings.beam_size,
    settings.length_penalty,
    settings.min_length,
    settings.max_length,
    START,
    END,
    NEVER_WRITTEN,
  )

  @jax.jit
  def search_batch(params: Any, batch: Batch) -> Found:
    apply: Any = functools.partial(model.apply, {"params": params})
    memory = apply(batch.sources, method="encode")
    cache = apply(memory, search.beam_size, search.steps, method="start")
    wanted = jnp.stack([s.segments.any(axis=1) for s in batch.sources.values()]).any(
      axis=0
    )
    return search(functools.partial(apply, memory, method="step"), cache, wanted)

  return search_batch


class Decoding:
  """Summarises with given weights. An example with no input at all gets no words."""

  def __init__(self, config: ConfigDict, model: Summarizer, reader: Reader):
    self._config, self._reader = config, reader.without_summaries()
    self._search = search_step(model, config.decode)

  def __call__(
    self, params: Any, examples: Examples, name: str | None = "input"
  ) -> list[str]:
    """`name` is for the log; None reports no truncation."""
    batches = Batches(
      Tokenized(examples, self._reader, name),
      self._config.decode.batch_size,
      self._config.data.buckets,
      sharding.local_mesh(),
      _LENGTH_MULTIPLE,
    )
    summaries = [""] * len(examples)
    with progress("Decoding", total=len(examples)) as bar:
      for group, batch in batches:
        found = jax.device_get(self._search(params, batch))
        for row, index in enumerate(group.examples):
          ids = found.tokens[row, : found.lengths[row]].tolist()
          source = examples[index].text if self._reader.copies else ""
          summaries[index] = " ".join(
            self._reader.tokenizer.decode(ids, source).split()
          )
        bar.update(len(group.examples))
    return summaries
