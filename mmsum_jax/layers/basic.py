"""Small layers with the initialisation and precision that every model shares.

Weights are float32. A layer computes in the type of its input.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mmsum_jax.structs import Array

kaiming = nn.initializers.variance_scaling(2.0, "fan_in", "normal")
kaiming_by_width = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


def product(x: Array, kernel: Array) -> Array:
  """x @ kernel. As one flat matrix product, its gradient needs no transposed copies."""
  flat = x.reshape(-1, x.shape[-1]) @ kernel.astype(x.dtype)
  return flat.reshape(*x.shape[:-1], -1)


class Linear(nn.Module):
  features: int
  use_bias: bool = True

  @nn.compact
  def __call__(self, x: Array) -> Array:
    kernel = self.param("kernel", kaiming, (x.shape[-1], self.features))
    y = product(x, kernel)
    if self.use_bias:
      y += self.param("bias", nn.initializers.zeros, self.features).astype(x.dtype)
    return y


class Norm(nn.LayerNorm):
  """Layer normalisation in float32, with PyTorch's epsilon."""

  epsilon: float = 1e-5

  def __call__(self, x: Array) -> Array:  # type: ignore[override]
    return super().__call__(x).astype(x.dtype)


class Positions(nn.Module):
  """Adds a learnt vector for each position."""

  max_length: int

  @nn.compact
  def __call__(self, x: Array, positions: Array) -> Array:
    table = self.param("embedding", kaiming_by_width, (self.max_length, x.shape[-1]))
    return x + jnp.take(table, positions, axis=0, mode="clip").astype(x.dtype)


class Dropout(nn.Module):
  rate: float

  def __call__(self, x: Array, *, train: bool) -> Array:
    if not train or not self.rate:
      return x
    keep = jax.random.bernoulli(self.make_rng("dropout"), 1 - self.rate, x.shape)
    return jnp.where(keep, x / (1 - self.rate), 0)
