"""Masked attention. A query that sees no key gets zeros, never the mean of padding."""

import functools
import logging
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mmsum_jax.layers.basic import Linear
from mmsum_jax.structs import Array

log = logging.getLogger(__name__)


def same_example(query_segments: Array, key_segments: Array) -> Array:
  """[B, Q], [B, L] -> [B, Q, L]: whether the query may see the key."""
  keys = key_segments[:, None, :]
  return (query_segments[:, :, None] == keys) & (keys > 0)


def masked_softmax(scores: Array, mask: Array) -> Array:
  """Over the last axis, in float32."""
  weights = jax.nn.softmax(jnp.where(mask, scores.astype(jnp.float32), -1e30))
  return jnp.where(mask, weights, 0)


class KeysAndValues(NamedTuple):
  """Each [B, H, L, D]: with heads first, a decoding step transposes nothing."""

  keys: Array
  values: Array


def attend(queries: Array, memory: KeysAndValues, mask: Array) -> Array:
  """Scaled dot-product attention: [B, H, Q, D] and a mask [B, Q, L] -> [B, H, Q, D]."""
  scaled = queries * queries.shape[-1] ** -0.5
  scores = jnp.einsum("bhqd,bhld->bhql", scaled, memory.keys)
  weights = masked_softmax(scores, mask[:, None]).astype(queries.dtype)
  return jnp.einsum("bhql,bhld->bhqd", weights, memory.values)


def attend_fused(
  queries: Array, memory: KeysAndValues, mask: Array, implementation: str = "cudnn"
) -> Array:
  """The same as `attend`, in one kernel that never stores the weights."""
  sees = mask.any(axis=-1, keepdims=True)
  output = jax.nn.dot_product_attention(
    *(x.swapaxes(1, 2) for x in (queries, *memory)),
    mask=(mask | ~sees)[:, None],  # No kernel meets a row with nothing to attend to.
    implementation=implementation,  # type: ignore[call-overload]
  )
  return jnp.where(sees[:, None], output.swapaxes(1, 2), 0)


@functools.cache
def fused_kernel_works(implementation: str) -> bool:
  """Tries it beside `attend`, as support varies with the GPU, cuDNN and JAX."""
  arrays = np.random.default_rng(0).normal(size=(3, 2, 2, 16, 16)).astype(jnp.bfloat16)
  mask = np.tril(np.ones((2, 16, 16), bool), -1)

  def gradient(kernel: Callable[..., Array]) -> np.ndarray:
    def loss(arrays: Array) -> Array:
      return jnp.sin(kernel(arrays[0], KeysAndValues(*arrays[1:]), mask)).sum()

    # Once compiled, it runs at once, even while a model is being traced.
    return np.asarray(jax.jit(jax.grad(loss)).lower(arrays).compile()(arrays), float)

  try:
    fused = gradient(functools.partial(attend_fused, implementation=implementation))
    np.testing.assert_allclose(fused, gradient(attend), atol=0.1)
  except Exception as error:
    log.warning(f"Attention is not fused here: {textwrap.shorten(str(error), 200)}")
    return False
  return True


def _can_fuse(queries: Array, mask: Array) -> bool:
  """The shapes are those that JAX's `check_is_flash_attention` accepts."""
  width = queries.shape[-1]
  fits = width % 8 == 0 and width <= 128 and not any(n % 2 for n in mask.shape[1:])
  is_offered = queries.dtype == jnp.bfloat16 and jax.default_backend() == "gpu"
  return fits and is_offered and fused_kernel_works("cudnn")


class MultiHeadAttention(nn.Module):
  """Projecting keys is a step of its own, so that search can do it once."""

  width: int
  heads: int

  def setup(self) -> None:
    self.query, self.key = Linear(self.width), Linear(self.width)
    self.value, self.output = Linear(self.width), Linear(self.width)

  def _split(self, x: Array) -> Array:
    return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

  def queries(self, x: Array) -> Array:
    return self._split(self.query(x))

  def remember(self, x: Array) -> KeysAndValues:
    return KeysAndValues(self._split(self.key(x)), self._split(self.value(x)))

  def merge(self, heads: Array) -> Array:
    """[B, H, Q, D] -> [B, Q, width]."""
    return self.output(heads.swapaxes(1, 2).reshape(len(heads), -1, self.width))

  def __call__(
    self, x: Array, memory: KeysAndValues, mask: Array, *, fuse: bool = True
  ) -> Array:
    queries = self.queries(x)
    kernel = attend_fused if fuse and _can_fuse(queries, mask) else attend
    return self.merge(kernel(queries, memory, mask))


class AdditiveAttention(nn.Module):
  """Scores w . tanh(h Wq + x Wk) (Bahdanau et al., 2015; MFN eq. 18-19)."""

  width: int

  def setup(self) -> None:
    self.query, self.key = Linear(self.width, False), Linear(self.width, False)
    self.score = Linear(1, False)

  def keys(self, x: Array) -> Array:
    return self.key(x)

  def __call__(self, x: Array, keys: Array, mask: Array) -> Array:
    """[B, Q, D], [B, L, width], [B, Q, L] -> weights [B, Q, L]."""
    hidden = jnp.tanh(self.query(x)[:, :, None] + keys[:, None])
    return masked_softmax(self.score(hidden)[..., 0], mask)


class BilinearAttention(nn.Module):
  """Scores h W x, the "general" form of Luong et al. (2015)."""

  width: int

  @nn.compact
  def keys(self, x: Array) -> Array:
    return Linear(self.width, False, name="key")(x)

  def __call__(self, x: Array, keys: Array, mask: Array) -> Array:
    return masked_softmax(jnp.einsum("bqd,bld->bql", x, keys), mask)
