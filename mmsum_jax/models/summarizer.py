"""Joins the parts of a system, and owns its embeddings, output layer and loss."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from mmsum_jax.data.tokenizers import START, UNKNOWN
from mmsum_jax.layers import copy
from mmsum_jax.layers.basic import Linear, kaiming_by_width, product
from mmsum_jax.structs import Array, Batch, Readout, Stream, Term


class Decoder(Protocol):
  """Its memory is read-only and shared by all beams; its cache follows the beams."""

  @property
  def output_width(self) -> int: ...

  def remember(self, sources: dict[str, Stream]) -> Any: ...

  def __call__(self, memory: Any, inputs: Stream, *, train: bool) -> Readout: ...

  def start(self, memory: Any, beams: int, steps: int) -> Any: ...

  def step(
    self, memory: Any, cache: Any, embedded: Array, parents: Array, index: Array
  ) -> tuple[Readout, Any]: ...


class Memory(NamedTuple):
  """The decoder's own memory, and the source's token ids for copying."""

  decoder: Any
  tokens: Array | None


class Summarizer(nn.Module):
  """An encoder for each stream, an optional fusion, and a decoder.

  Attributes:
    share_embeddings: One table for the source and the target.
    tie_output: The output matrix is the target's table, with a bias.
    dtype: The type of activations; weights, softmax, norms and losses are float32.
  """

  encoder: Mapping[str, nn.Module]
  fusion: nn.Module | None
  decoder: Decoder
  vocab_size: int
  embedding_width: int
  share_embeddings: bool
  tie_output: bool
  dtype: Any = jnp.float32

  def setup(self) -> None:
    shape = self.vocab_size, self.embedding_width
    self.embedding = self.param("embedding", kaiming_by_width, shape)
    if "text" in self.encoder and not self.share_embeddings:
      self.source_embedding = self.param("source_embedding", kaiming_by_width, shape)
    if self.tie_output:
      self.output_bias = self.param(
        "output_bias", nn.initializers.zeros, self.vocab_size
      )
    else:
      self.output = Linear(self.vocab_size, use_bias=False)

  def _embed(self, table: Array, tokens: Array) -> Array:
    known = jnp.where(tokens < self.vocab_size, tokens, UNKNOWN)
    return jnp.take(table, known, axis=0, mode="clip").astype(self.dtype)

  def _logits(self, features: Array) -> Array:
    if self.tie_output:
      return product(features, self.embedding.T).astype(jnp.float32) + self.output_bias
    return self.output(features).astype(jnp.float32)

  def encode(self, sources: dict[str, Stream], *, train: bool = False) -> Memory:
    streams = {}
    for name, encoder in self.encoder.items():
      values, real = sources[name].values, sources[name].segments[..., None] > 0
      if name == "text":
        table = self.embedding if self.share_embeddings else self.source_embedding
        values = self._embed(table, values)
      cleared = sources[name].holding(jnp.where(real, values, 0).astype(self.dtype))
      streams[name] = encoder(cleared, train=train)
    if self.fusion is not None:
      streams = self.fusion(streams, train=train)
    tokens = sources["text"].values if "text" in sources else None
    return Memory(self.decoder.remember(streams), tokens)

  def log_likelihoods(self, batch: Batch, *, train: bool = False) -> Array:
    """[B, S]: of each target token given those before it, and 0 on padding."""
    target = batch.target
    assert target is not None
    memory = self.encode(batch.sources, train=train)
    previous = jnp.where(
      target.positions == 0, START, jnp.roll(target.values, 1, axis=1)
    )
    inputs = target.holding(self._embed(self.embedding, previous))
    readout = self.decoder(memory.decoder, inputs, train=train)
    logits = self._logits(readout.features)
    # A masked sum fuses with the softmax's passes; a gather's gradient would not.
    is_target = jnp.arange(self.vocab_size) == target.values[..., None]
    scores = jnp.where(is_target, logits, 0).sum(axis=-1) - jax.nn.logsumexp(
      logits, axis=-1
    )
    if readout.pointer is not None:
      generated = jnp.where(target.values < self.vocab_size, scores, -jnp.inf)
      scores = copy.of_targets(readout, generated, memory.tokens, target.values)
    return jnp.where(target.segments > 0, scores, 0)

  def __call__(self, batch: Batch, *, train: bool) -> Term:
    """The cross-entropy of the summaries, over their tokens."""
    assert batch.target is not None
    total = -self.log_likelihoods(batch, train=train).sum()
    return Term(total, (batch.target.segments > 0).sum())

  def start(self, memory: Memory, beams: int, steps: int) -> Any:
    return self.decoder.start(memory.decoder, beams, steps)

  def step(
    self, memory: Memory, cache: Any, tokens: Array, parents: Array, index: Array
  ) -> tuple[Array, Any]:
    """Each beam's last token and parent, [B, K] -> its next log-probabilities."""
    embedded = self._embed(self.embedding, tokens)
    readout, cache = self.decoder.step(memory.decoder, cache, embedded, parents, index)
    scores = jax.nn.log_softmax(self._logits(readout.features))
    if readout.pointer is not None:
      scores = copy.of_all(readout, scores, memory.tokens)
    return scores, cache
