"""The one beam search. It sees a model only as a step function.

Each step keeps the best candidates of the live beams. One that ends leaves the beam a
place narrower, so a beam of one is greedy search, and early endings can never crowd
out a better hypothesis that is still growing.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mmsum_jax.structs import Array

# (cache, tokens [B, K], parents [B, K], index) -> log-probabilities [B, K, N], cache
Step = Callable[[Any, Array, Array, Array], tuple[Array, Any]]
_BLOCK = 128


class Found(NamedTuple):
  """Each row's best hypothesis: tokens [B, steps], how many precede the end, score."""

  tokens: Array
  lengths: Array
  scores: Array


class _State(NamedTuple):
  step: Array
  cache: Any
  tokens: Array  # [B, K, steps]
  last: Array  # [B, K]
  parents: Array  # [B, K]
  log_probs: Array  # [B, K]; minus infinity where a beam is not live
  places: Array  # [B]; the beam's width that remains
  best: Found


def top_k(scores: Array, k: int) -> tuple[Array, Array]:
  """Exactly the top k of [B, N]: they lie in the k blocks with the greatest maxima."""
  rows, size = scores.shape
  if size <= k * _BLOCK:
    values, places = jax.lax.top_k(scores, k)
    return values, places
  padded = jnp.pad(scores, ((0, 0), (0, -size % _BLOCK)), constant_values=-jnp.inf)
  blocks = padded.reshape(rows, -1, _BLOCK)
  _, chosen = jax.lax.top_k(blocks.max(axis=-1), k)
  inside = jnp.take_along_axis(blocks, chosen[..., None], axis=1)
  values, places = jax.lax.top_k(inside.reshape(rows, -1), k)
  block = jnp.take_along_axis(chosen, places // _BLOCK, axis=1)
  return values, jnp.minimum(block * _BLOCK + places % _BLOCK, size - 1)


@dataclasses.dataclass(frozen=True)
class BeamSearch:
  """Finds the greatest log P / ((5 + length) / 6) ** length_penalty (Wu et al., 2016).

  That length counts the end token; `min_length` and `max_length` do not.
  """

  beam_size: int
  length_penalty: float
  min_length: int
  max_length: int
  start: int
  end: int
  banned: tuple[int, ...] = ()

  @property
  def steps(self) -> int:
    return self.max_length + 1

  def penalty(self, length: Array) -> Array:
    return ((5 + length) / 6) ** self.length_penalty

  def __call__(self, step: Step, cache: Any, wanted: Array) -> Found:
    """Searches the rows where `wanted` [B] is true; the others delay nothing."""
    rows, beams = len(wanted), self.beam_size
    zeros = jnp.zeros((rows, beams), jnp.int32)
    tokens = jnp.zeros((rows, beams, self.steps), jnp.int32)
    first = wanted[:, None] & (jnp.arange(beams) == 0)
    state = _State(
      step=jnp.int32(0),
      cache=cache,
      tokens=tokens,
      last=zeros + self.start,
      parents=zeros,
      log_probs=jnp.where(first, 0, -jnp.inf).astype(jnp.float32),
      places=zeros[:, 0] + beams,
      best=Found(tokens[:, 0], zeros[:, 0], jnp.full(rows, -jnp.inf, jnp.float32)),
    )
    return jax.lax.while_loop(
      self._can_improve, lambda s: self._extend(step, s), state
    ).best

  def _can_improve(self, state: _State) -> Array:
    # Log-probabilities only fall, and the penalty is greatest at the full length.
    bound = state.log_probs.max(axis=1) / self.penalty(self.steps)
    return (state.step < self.steps) & (bound > state.best.scores).any()

  def _allowed(self, size: int, index: Array) -> Array:
    ordinary = ~np.isin(np.arange(size), self.banned) & (index < self.max_length)
    return jnp.where(np.arange(size) == self.end, index >= self.min_length, ordinary)

  def _extend(self, step: Step, state: _State) -> _State:
    index = state.step
    scores, cache = step(state.cache, state.last, state.parents, index)
    rows, beams, size = scores.shape
    totals = jnp.where(
      self._allowed(size, index), state.log_probs[..., None] + scores, -jnp.inf
    )
    log_probs, flat = top_k(totals.reshape(rows, -1), beams)
    log_probs = jnp.where(
      jnp.arange(beams) < state.places[:, None], log_probs, -jnp.inf
    )
    parents, last = jnp.divmod(flat, size)
    tokens = jnp.take_along_axis(state.tokens, parents[..., None], axis=1)
    tokens = tokens.at[:, :, index].set(last)

    ended = (last == self.end) & (log_probs > -jnp.inf)
    finished = jnp.where(ended, log_probs, -jnp.inf) / self.penalty(index + 1)
    winner = jnp.take_along_axis(tokens, finished.argmax(axis=1)[:, None, None], axis=1)
    better = finished.max(axis=1) > state.best.scores
    best = Found(
      jnp.where(better[:, None], winner[:, 0], state.best.tokens),
      jnp.where(better, index, state.best.lengths),
      jnp.where(better, finished.max(axis=1), state.best.scores),
    )
    live = jnp.where(ended, -jnp.inf, log_probs)
    places = state.places - ended.sum(axis=1)
    return _State(index + 1, cache, tokens, last, parents, live, places, best)
