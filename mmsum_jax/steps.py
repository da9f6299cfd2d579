"""The jitted steps of training. Batches are split over the mesh; weights are copied."""

from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from mmsum_jax import sharding
from mmsum_jax.data.collate import Reader
from mmsum_jax.models import build
from mmsum_jax.models.summarizer import Summarizer
from mmsum_jax.optimizer import Optimizer, State
from mmsum_jax.structs import Array, Batch, Term


class Trainer:
  """The same seed, step and batch give the same update, so nothing else is saved."""

  def __init__(
    self, config: ConfigDict, model: Summarizer, reader: Reader, mesh: jax.sharding.Mesh
  ):
    self.model, self.mesh = model, mesh
    self._reader, self._seed = reader, config.seed
    everywhere = sharding.replicated(mesh)
    self._optimizer = Optimizer(config.train)
    self.initialize = jax.jit(self._initialize, out_shardings=everywhere)
    self.update = jax.jit(self._update, donate_argnums=0, out_shardings=everywhere)
    self.loss = jax.jit(self._loss)

  def _key(self, purpose: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(self._seed), purpose)

  def _initialize(self) -> State:
    params = build.initial_params(self.model, self._reader, self._key(0))
    return self._optimizer.start(params)

  def _loss(self, params: Any, batch: Batch, dropout: jax.Array | None = None) -> Term:
    rngs = {} if dropout is None else {"dropout": dropout}
    term: Any = self.model.apply({"params": params}, batch, train=bool(rngs), rngs=rngs)
    return term

  def _update(
    self, state: State, batch: Batch, step: Array
  ) -> tuple[State, dict[str, Array]]:
    dropout = jax.random.fold_in(self._key(1), step)
    gradient = jax.value_and_grad(lambda p: self._loss(p, batch, dropout).mean)
    loss, gradients = gradient(state.trained)
    metrics = {"loss": loss, "gradient_norm": optax.tree.norm(gradients)}
    return self._optimizer.apply(state, gradients, step), metrics
