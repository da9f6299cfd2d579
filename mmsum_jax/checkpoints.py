"""Saves and restores training states with Orbax: the last two, and the best."""

import textwrap
from pathlib import Path
from typing import Any, Self

import jax
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from mmsum_jax.errors import UserError
from mmsum_jax.optimizer import State


def _validation_loss(metrics: dict[str, float]) -> float:
  return metrics["validation_loss"]


class Checkpoints:
  """Saving is asynchronous; leaving the `with` block waits for it."""

  def __init__(self, folder: Path, *, writable: bool = False):
    keep = [
      policies.LatestN(2),
      policies.BestN(
        get_metric_fn=_validation_loss,
        reverse=True,
        n=1,
        keep_checkpoints_without_metrics=False,
      ),
    ]
    options = ocp.CheckpointManagerOptions(
      best_fn=_validation_loss,
      best_mode="min",
      preservation_policy=policies.AnyPreservationPolicy(keep),
      cleanup_tmp_directories=writable,
      read_only=not writable,
      create=writable,
    )
    self._folder = folder
    self._manager = ocp.CheckpointManager(folder.absolute(), options=options)

  def __enter__(self) -> Self:
    return self

  def __exit__(self, *_: object) -> None:
    self._manager.close()

  def save(self, step: int, state: State, validation_loss: float | None) -> None:
    items = {
      name: ocp.args.StandardSave(tree) for name, tree in state._asdict().items()
    }
    metrics = None if validation_loss is None else {"validation_loss": validation_loss}
    self._manager.save(
      step, args=ocp.args.Composite(**items), metrics=metrics, force=True
    )

  def find(self, which: str) -> int:
    """The step of "best", "last" or a number. With no validation, best is last."""
    steps = sorted(self._manager.all_steps())
    best = self._manager.best_step() or steps[-1]
    known = {"best": best, "last": steps[-1]} | {str(step): step for step in steps}
    if which not in known:
      raise UserError(
        f"{self._folder} has no checkpoint {which}; choose from {', '.join(known)}."
      )
    return known[which]

  def restore(self, step: int, sharding: jax.sharding.Sharding, **shapes: Any) -> Any:
    """The named items of the state, placed for this machine's devices."""
    placed = jax.tree.map(
      lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes
    )
    items = {name: ocp.args.StandardRestore(tree) for name, tree in placed.items()}
    try:
      return self._manager.restore(step, args=ocp.args.Composite(**items))
    except (ValueError, KeyError, OSError) as error:
      raise UserError(
        f"Cannot read {self._folder / str(step)}: {textwrap.shorten(str(error), 200)}\n"
        "Copy it again, or delete it to go back to an earlier checkpoint."
      ) from None
