"""The arrays that pass between the pipeline, the model and the search.

Shapes use one legend: B rows, L any length, T text, V visual, S summary, K beams,
H heads, and D, E and F for widths.
"""

import dataclasses
from typing import Any

import jax

Array = Any  # NumPy on the host, JAX on a device.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stream:
  """A padded batch of sequences.

  Attributes:
    values: [B, L, ...].
    segments: [B, L]; 0 is padding, and n is the row's nth example.
    positions: [B, L]; restarts with each example.
  """

  values: Array
  segments: Array
  positions: Array

  def holding(self, values: Array) -> "Stream":
    return Stream(values, self.segments, self.positions)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
  """`sources` has "text", "visual" or both; `target` ends each summary with END."""

  sources: dict[str, Stream]
  target: Stream | None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Term:
  """A loss as a sum and a count, so that it adds up over devices and batches."""

  total: Array
  count: Array

  @property
  def mean(self) -> Array:
    return self.total / jax.numpy.maximum(self.count, 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Readout:
  """What a decoder offers for predicting the next token.

  Attributes:
    features: [B, S, E], for the vocabulary projection.
    generate: [B, S], the logit of generating rather than copying.
    pointer: [B, S, T], the chance of copying each source token.
  """

  features: Array
  generate: Array | None = None
  pointer: Array | None = None
