"""A pre-norm Transformer encoder with learnt positions (MFN eq. 4)."""

import functools

import flax.linen as nn

from mmsum_jax.layers.attention import MultiHeadAttention, same_example
from mmsum_jax.layers.basic import Dropout, Linear, Norm, Positions
from mmsum_jax.layers.transformer import FeedForward
from mmsum_jax.structs import Stream


class TransformerEncoder(nn.Module):
  """An input of another width, such as video features, is projected to `width`."""

  max_length: int
  layers: int
  width: int
  heads: int
  hidden_width: int
  dropout: float

  @nn.compact
  def __call__(self, stream: Stream, *, train: bool) -> Stream:
    dropout = functools.partial(Dropout(self.dropout), train=train)
    mask = same_example(stream.segments, stream.segments)
    x = stream.values
    if x.shape[-1] != self.width:
      x = Linear(self.width, name="project")(x)
    x = dropout(Positions(self.max_length, name="positions")(x, stream.positions))
    for layer in range(self.layers):
      attention = MultiHeadAttention(self.width, self.heads, name=f"attention_{layer}")
      normed = Norm(name=f"norm_{layer}")(x)
      x += dropout(attention(normed, attention.remember(normed), mask))
      feed_forward = FeedForward(
        self.hidden_width, self.dropout, name=f"feed_forward_{layer}"
      )
      x = feed_forward(x, train=train)
    return stream.holding(Norm(name="norm")(x))
