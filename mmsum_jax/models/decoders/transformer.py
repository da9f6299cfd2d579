"""The Transformer decoder; over two streams, MFN's hierarchical one (eq. 22-26)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from mmsum_jax.layers.attention import KeysAndValues, MultiHeadAttention, same_example
from mmsum_jax.layers.basic import Dropout, Linear, Norm, Positions
from mmsum_jax.layers.combine import ForgetGate, ModalityAttention
from mmsum_jax.layers.transformer import FeedForward, History, append, attend_to_past
from mmsum_jax.structs import Array, Readout, Stream


class Memory(NamedTuple):
  """By stream: each layer's keys and values, and the segments [B, L]."""

  layers: tuple[dict[str, KeysAndValues], ...]
  segments: dict[str, Array]


class DecoderLayer(nn.Module):
  streams: tuple[str, ...]
  width: int
  heads: int
  hidden_width: int
  dropout: float
  context_gate: bool

  def setup(self) -> None:
    attention = functools.partial(MultiHeadAttention, self.width, self.heads)
    self.self_norm, self.self_attention = Norm(), attention()
    self.source_norm = Norm()
    self.attention = {name: attention() for name in self.streams}
    self.context_norm = Norm()
    self.combine = ModalityAttention(self.width, share_keys=True)
    self.gate = ForgetGate()
    self.feed_forward = FeedForward(self.hidden_width, self.dropout)
    self.drop = Dropout(self.dropout)

  def remember(self, sources: dict[str, Array]) -> dict[str, KeysAndValues]:
    return {name: self.attention[name].remember(sources[name]) for name in self.streams}

  def _read_sources(
    self,
    x: Array,
    memory: dict[str, KeysAndValues],
    masks: dict[str, Array],
    fuse: bool,
  ) -> Array:
    query = self.source_norm(x)
    contexts = [
      self.attention[name](query, memory[name], masks[name], fuse=fuse)
      for name in self.streams
    ]
    if len(contexts) == 1:
      return contexts[0]
    present = [masks[name].any(axis=-1) for name in self.streams]
    context = self.combine(query, [self.context_norm(c) for c in contexts], present)
    return self.gate(query, context) if self.context_gate else context

  def __call__(
    self,
    x: Array,
    causal: Array,
    memory: dict[str, KeysAndValues],
    masks: dict[str, Array],
    *,
    train: bool,
  ) -> Array:
    normed = self.self_norm(x)
    own = self.self_attention(normed, self.self_attention.remember(normed), causal)
    x += self.drop(own, train=train)
    x += self.drop(self._read_sources(x, memory, masks, fuse=True), train=train)
    return self.feed_forward(x, train=train)

  def step(
    self,
    x: Array,
    past: KeysAndValues,
    ancestors: Array,
    index: Array,
    memory: dict[str, KeysAndValues],
    masks: dict[str, Array],
  ) -> tuple[Array, KeysAndValues]:
    normed, attention = self.self_norm(x), self.self_attention
    past = append(past, attention.remember(normed), index)
    x += attention.merge(
      attend_to_past(attention.queries(normed), past, ancestors, index)
    )
    x += self._read_sources(x, memory, masks, fuse=False)
    return self.feed_forward(x, train=False), past


class TransformerDecoder(nn.Module):
  """Pre-norm layers over one source stream or two.

  Attributes:
    hierarchical_layers: How many of the first layers read both streams; the others
      read the text. The paper has all (-1), the authors' code 1.
    context_gate: A forget gate on the combined context (Table 6, "FFG on HFD").
  """

  streams: tuple[str, ...]
  max_length: int
  layers: int
  width: int
  heads: int
  hidden_width: int
  dropout: float
  hierarchical_layers: int = -1
  context_gate: bool = False

  @property
  def output_width(self) -> int:
    return self.width

  def setup(self) -> None:
    hierarchical = (
      self.layers if self.hierarchical_layers < 0 else self.hierarchical_layers
    )
    sizes = self.width, self.heads, self.hidden_width, self.dropout, self.context_gate
    self.layer = [
      DecoderLayer(self.streams if n < hierarchical else self.streams[:1], *sizes)
      for n in range(self.layers)
    ]
    # The authors normalise the fused text, and narrow the fused video.
    self.adapt = {"text": Norm(), "visual": Linear(self.width)}
    self.project, self.positions = Linear(self.width), Positions(self.max_length)
    self.drop, self.norm = Dropout(self.dropout), Norm()

  def remember(self, sources: dict[str, Stream]) -> Memory:
    adapted = {
      name: self.adapt[name](stream.values) for name, stream in sources.items()
    }
    segments = {name: stream.segments for name, stream in sources.items()}
    return Memory(tuple(layer.remember(adapted) for layer in self.layer), segments)

  def _enter(self, embedded: Array, positions: Array) -> Array:
    x = embedded if embedded.shape[-1] == self.width else self.project(embedded)
    return self.positions(x, positions)

  def __call__(self, memory: Memory, inputs: Stream, *, train: bool) -> Readout:
    masks = {
      name: same_example(inputs.segments, s) for name, s in memory.segments.items()
    }
    causal = jnp.tril(same_example(inputs.segments, inputs.segments))
    x = self.drop(self._enter(inputs.values, inputs.positions), train=train)
    for layer, remembered in zip(self.layer, memory.layers, strict=True):
      x = layer(x, causal, remembered, masks, train=train)
    return Readout(self.norm(x))

  def start(self, memory: Memory, beams: int, steps: int) -> History:
    keys = memory.layers[0][self.streams[0]].keys
    rows, heads, _, head_width = keys.shape
    empty = jnp.zeros((rows, heads, steps * beams, head_width), keys.dtype)
    ancestors = jnp.zeros((rows, beams, steps * beams), bool)
    return History((KeysAndValues(empty, empty),) * self.layers, ancestors)

  def step(
    self,
    memory: Memory,
    history: History,
    embedded: Array,
    parents: Array,
    index: Array,
  ) -> tuple[Readout, History]:
    beams = jnp.ones_like(parents)
    masks = {name: same_example(beams, s) for name, s in memory.segments.items()}
    ancestors = history.descend(parents, index)
    x, pasts = self._enter(embedded, index), []
    for layer, past, remembered in zip(
      self.layer, history.layers, memory.layers, strict=True
    ):
      x, past = layer.step(x, past, ancestors, index, remembered, masks)
      pasts.append(past)
    return Readout(self.norm(x)), History(tuple(pasts), ancestors)
