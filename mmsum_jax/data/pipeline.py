"""The one input pipeline: Grain threads collate batches and place them on devices."""

import contextlib
from collections.abc import Iterator, Sequence

import grain
import jax

from mmsum_jax import sharding
from mmsum_jax.data import plan
from mmsum_jax.data.collate import Tokenized
from mmsum_jax.data.plan import Group, Schedule
from mmsum_jax.structs import Batch


class Batches:
  """Examples in length buckets, to be shuffled for training or read once through.

  Filler rows bring every batch to one size, which divides over the devices.
  """

  def __init__(
    self,
    data: Tokenized,
    batch_size: int,
    buckets: int,
    mesh: jax.sharding.Mesh,
    length_multiple: int = 8,
  ):
    self._data, self._batch_size, self._mesh = data, batch_size, mesh
    self._buckets = plan.buckets(data.lengths, batch_size, buckets, length_multiple)
    self._groups = plan.in_order(self._buckets, batch_size)
    self._rows = -(-min(batch_size, len(data.lengths)) // mesh.size) * mesh.size

  @property
  def padding(self) -> float:
    """The share of the examples' slots that hold nothing."""
    slots = sum(len(bucket.examples) * sum(bucket.shape) for bucket in self._buckets)
    return 1 - float(self._data.lengths.sum()) / slots

  def __len__(self) -> int:
    return len(self._groups)

  def __iter__(self) -> Iterator[tuple[Group, Batch]]:
    return self._prefetch(self._groups, range(len(self)))

  def shuffled(self, seed: int, steps: range) -> Iterator[tuple[Group, Batch]]:
    return self._prefetch(Schedule(self._buckets, self._batch_size, seed), steps)

  def _load(self, group: Group) -> tuple[Group, Batch]:
    rows = [[index] for index in group.examples]
    batch = self._data.collate(rows + [[]] * (self._rows - len(rows)), group.shape)
    return group, jax.device_put(batch, sharding.by_row(self._mesh))

  def _prefetch(
    self, groups: Schedule | Sequence[Group], steps: range
  ) -> Iterator[tuple[Group, Batch]]:
    # One thread cannot fill the link to an accelerator; on a CPU more only compete.
    threads = 1 if jax.default_backend() == "cpu" else 4
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 1)
    dataset = grain.MapDataset.source(steps).map(groups.__getitem__).map(self._load)
    with contextlib.closing(iter(dataset.to_iter_dataset(options))) as iterator:
      yield from iterator
