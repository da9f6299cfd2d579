"""Clipped Adam, with the warm-up, weight decay and averaging that small runs use."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from mmsum_jax.structs import Array


class State(NamedTuple):
  """`params` are the weights to evaluate; all that only training needs is apart."""

  params: Any
  optimizer: dict[str, Any]

  @property
  def trained(self) -> Any:
    """The weights that gradients move, of which `params` may be an average."""
    return self.optimizer.get("unaveraged", self.params)


class Optimizer:
  """Nothing here depends on the last step, so a run can be trained for longer."""

  def __init__(self, settings: ConfigDict):
    def learning_rate(count: Array) -> Array:
      warmed = jnp.minimum((count + 1) / max(settings.warmup_steps, 1), 1)
      return settings.learning_rate * warmed

    self._averages = settings.average_weights
    self._transform = optax.chain(
      optax.clip_by_global_norm(settings.clip_norm),
      optax.adamw(
        learning_rate,
        settings.beta1,
        settings.beta2,
        weight_decay=settings.weight_decay,
        mask=lambda params: jax.tree.map(lambda x: x.ndim > 1, params),
      ),
    )

  def start(self, params: Any) -> State:
    unaveraged = {"unaveraged": params} if self._averages else {}
    return State(params, {"optax": self._transform.init(params), **unaveraged})

  def apply(self, state: State, gradients: Any, step: Array) -> State:
    """`step` counts from 1."""
    updates, inner = self._transform.update(
      gradients, state.optimizer["optax"], state.trained
    )
    trained = optax.apply_updates(state.trained, updates)
    if not self._averages:
      return State(trained, {"optax": inner})
    # Polynomial-decay averaging: mostly the last tenth of the steps so far.
    average = optax.incremental_update(trained, state.params, 10 / (step + 9))
    return State(average, {"optax": inner, "unaveraged": trained})
