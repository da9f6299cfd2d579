"""The one input pipeline: Grain threads collate batches and place them on devices."""

import contextlib
from collections.abc import Iterator, Sequence

import grain
import jax

from mmsum_jax import sharding
from mmsum_jax.data.collate import Tokenized
from mmsum_jax.data.plan import Group, Schedule
from mmsum_jax.structs import Batch


def batches(
  data: Tokenized,
  plan: Schedule | Sequence[Group],
  steps: range,
  batch_size: int,
  mesh: jax.sharding.Mesh,
) -> Iterator[tuple[Group, Batch]]:
  """Yields the plan's batches for those steps, with filler rows up to a fixed count."""
  rows = -(-min(batch_size, len(data.lengths)) // mesh.size) * mesh.size

  def load(step: int) -> tuple[Group, Batch]:
    group = plan[step]
    filled = [[index] for index in group.examples]
    batch = data.collate(filled + [[]] * (rows - len(filled)), group.shape)
    return group, jax.device_put(batch, sharding.by_row(mesh))

  # One thread cannot fill the link to an accelerator; on a CPU more only compete.
  threads = 1 if jax.default_backend() == "cpu" else 4
  options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 1)
  dataset = grain.MapDataset.source(steps).map(load).to_iter_dataset(options)
  with contextlib.closing(iter(dataset)) as iterator:
    yield from iterator
