"""The jitted steps of training. Batches are split over the mesh; weights are copied."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from mmsum_jax import sharding
from mmsum_jax.data.collate import Reader
from mmsum_jax.models import build
from mmsum_jax.models.summarizer import Summarizer
from mmsum_jax.structs import Array, Batch, Term


class State(NamedTuple):
  params: Any
  optimizer: Any


class Trainer:
  """The same seed, step and batch give the same update, so nothing else is saved."""

  def __init__(
    self, config: ConfigDict, model: Summarizer, reader: Reader, mesh: jax.sharding.Mesh
  ):
    self.model, self.mesh = model, mesh
    self._reader, self._seed = reader, config.seed
    everywhere = sharding.replicated(mesh)
    settings = config.train
    self._optimizer = optax.chain(
      optax.clip_by_global_norm(settings.clip_norm),
      optax.adam(_learning_rate(settings), settings.beta1, settings.beta2),
    )
    self.initialize = jax.jit(self._initialize, out_shardings=everywhere)
    self.update = jax.jit(self._update, donate_argnums=0, out_shardings=everywhere)
    self.loss = jax.jit(self._loss)

  def _key(self, purpose: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(self._seed), purpose)

  def _initialize(self) -> State:
    params = build.initial_params(self.model, self._reader, self._key(0))
    return State(params, self._optimizer.init(params))

  def _loss(self, params: Any, batch: Batch, dropout: jax.Array | None = None) -> Term:
    rngs = {} if dropout is None else {"dropout": dropout}
    term: Any = self.model.apply({"params": params}, batch, train=bool(rngs), rngs=rngs)
    return term

  def _update(
    self, state: State, batch: Batch, step: Array
  ) -> tuple[State, dict[str, Array]]:
    dropout = jax.random.fold_in(self._key(1), step)
    loss, gradients = jax.value_and_grad(lambda p: self._loss(p, batch, dropout).mean)(
      state.params
    )
    updates, optimizer = self._optimizer.update(
      gradients, state.optimizer, state.params
    )
    metrics = {"loss": loss, "gradient_norm": optax.tree.norm(gradients)}
    return State(optax.apply_updates(state.params, updates), optimizer), metrics


def _learning_rate(settings: ConfigDict) -> Callable[[Array], Array]:
  """Constant after any warm-up, so that a run can be trained for longer."""
  warmup = max(settings.warmup_steps, 1)
  return lambda step: settings.learning_rate * jnp.minimum((step + 1) / warmup, 1)
