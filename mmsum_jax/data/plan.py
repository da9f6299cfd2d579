"""Decides which examples share a batch, from their lengths alone."""

import dataclasses
import functools
import itertools

import numpy as np

_CANDIDATE_CUTS = 256
_BATCHES_PER_BUCKET = 8  # With fewer, a shape does not repay its compilation.


@dataclasses.dataclass(frozen=True)
class Group:
  """Indices of examples, and the length to which each of their streams is padded."""

  examples: np.ndarray
  shape: tuple[int, ...]


def buckets(
  lengths: np.ndarray, batch_size: int, most: int, multiple: int
) -> list[Group]:
  """Splits examples by length into the buckets that need the least padding.

  Every bucket but the last holds whole batches, so an epoch has one partial batch.

  Args:
    lengths: [examples, streams].
    batch_size: Examples in a batch.
    most: The most buckets to make; each is compiled separately.
    multiple: Padded lengths are multiples of this.
  """
  typical = np.maximum(lengths.mean(axis=0), 1)
  order = np.argsort((lengths / typical).max(axis=1), kind="stable")
  padded = np.maximum(-(-lengths[order] // multiple), 1) * multiple
  batches = -(-len(order) // batch_size)
  stride = batch_size * -(-batches // _CANDIDATE_CUTS)
  cuts = np.append(np.arange(0, len(order), stride), len(order))

  # slots[i, j] is the cost of one bucket from cut i to cut j.
  widest = np.maximum.reduceat(padded, cuts[:-1])
  slots = np.full((len(cuts), len(cuts)), np.inf)
  for i in range(len(widest)):
    per_example = np.maximum.accumulate(widest[i:]).sum(axis=1)
    slots[i, i:] = [0, *(per_example * (cuts[i + 1 :] - cuts[i]))]
  cheapest, previous = slots[0], []
  for _ in range(min(most, batches // _BATCHES_PER_BUCKET) - 1):
    totals = cheapest[:, None] + slots
    cheapest = totals.min(axis=0)
    previous.append(totals.argmin(axis=0))
  chosen = [len(cuts) - 1]
  for best in reversed(previous):
    chosen.append(best[chosen[-1]])
  return [
    Group(order[start:end], tuple(padded[start:end].max(axis=0).tolist()))
    for start, end in itertools.pairwise(np.unique(cuts[[0, *chosen]]))
  ]


def in_order(groups: list[Group], batch_size: int) -> list[Group]:
  """Cuts buckets into batches."""
  return [
    Group(group.examples[start : start + batch_size], group.shape)
    for group in groups
    for start in range(0, len(group.examples), batch_size)
  ]


class Schedule:
  """The batch of each training step: a pure function of the seed and the step."""

  def __init__(self, groups: list[Group], batch_size: int, seed: int):
    self._groups, self._batch_size, self._seed = groups, batch_size, seed
    self._epoch = functools.lru_cache(2)(self._shuffle)
    self.steps_per_epoch = len(in_order(groups, batch_size))

  def _shuffle(self, epoch: int) -> list[Group]:
    rng = np.random.default_rng([self._seed, epoch])
    shuffled = [Group(rng.permutation(g.examples), g.shape) for g in self._groups]
    batches = in_order(shuffled, self._batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]

  def __getitem__(self, step: int) -> Group:
    epoch, index = divmod(step, self.steps_per_epoch)
    return self._epoch(epoch)[index]
