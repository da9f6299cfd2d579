"""Turns examples into token ids, and those into padded batches."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from mmsum_jax.console import progress
from mmsum_jax.data.schema import Example, Examples, each
from mmsum_jax.data.tokenizers import END, UNKNOWN, Tokenizer
from mmsum_jax.structs import Batch, Stream

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Reader:
  """How one model reads examples.

  Attributes:
    limits: The longest "text", "visual" and "summary"; a stream not named is not read.
    copies: Whether unknown words get the ids by which they can be copied.
  """

  tokenizer: Tokenizer
  limits: Mapping[str, int]
  feature_width: int
  copies: bool = False

  def without_summaries(self) -> "Reader":
    limits = {name: n for name, n in self.limits.items() if name != "summary"}
    return dataclasses.replace(self, limits=limits)

  def tokens(self, example: Example, stream: str) -> np.ndarray:
    """The ids of the example's "text" or "summary", not yet truncated."""
    text = " ".join(getattr(example, stream).split())
    ids = np.array(self.tokenizer.encode(text, example.text * self.copies), np.int32)
    if self.copies:  # A word that truncation cuts from the source cannot be copied.
      ids[ids >= self.tokenizer.size + self.limits["text"]] = UNKNOWN
    return ids


class Tokenized:
  """Examples ready for batching. Ids stay in memory; features stay where they are."""

  def __init__(self, examples: Examples, reader: Reader, name: str | None):
    """Truncation is logged under `name`, if there is one."""
    self._examples, self._reader = examples, reader
    self._tokens: dict[str, list[np.ndarray]] = {
      stream: [] for stream in reader.limits if stream != "visual"
    }
    full = np.zeros((len(examples), len(reader.limits)), np.int64)
    bar = progress("Tokenising", each(examples), total=len(examples))
    for index, example in enumerate(bar):
      for column, (stream, limit) in enumerate(reader.limits.items()):
        if stream == "visual":
          full[index, column] = 0 if example.visual is None else len(example.visual)
          continue
        ids = reader.tokens(example, stream)
        full[index, column] = len(ids)
        ending = np.array([END] * (stream == "summary"), np.int32)
        self._tokens[stream].append(np.concatenate([ids[:limit], ending]))

    limits = np.array(list(reader.limits.values()))
    self.lengths = np.minimum(full, limits) + [s == "summary" for s in reader.limits]
    self.truncated = dict(
      zip(reader.limits, (full > limits).sum(0).tolist(), strict=True)
    )
    for stream, count in self.truncated.items():
      if count and name:
        log.info(
          f"Truncated the {stream} of {count:,} of {len(examples):,} {name} examples "
          f"to data.max_{stream}_length={reader.limits[stream]}."
        )

  def _values(self, stream: str, index: int) -> np.ndarray:
    if stream != "visual":
      return self._tokens[stream][index]
    visual = self._examples[index].visual
    return np.empty((0, 1)) if visual is None else visual[: self._reader.limits[stream]]

  def collate(self, rows: Sequence[Sequence[int]], shape: Sequence[int]) -> Batch:
    """Lays each row's examples end to end, and pads. An empty row is filler."""
    streams = {}
    for stream, length in zip(self._reader.limits, shape, strict=True):
      segments, positions = np.zeros((2, len(rows), length), np.int32)
      values = np.zeros_like(segments)
      if stream == "visual":
        # A corpus with no features at all still needs a width to build the model.
        width = self._reader.feature_width or 1
        values = np.zeros((*segments.shape, width), np.float16)
      for row, indices in enumerate(rows):
        start = 0
        for segment, index in enumerate(indices, 1):
          own = self._values(stream, index)
          slots = row, slice(start, start + len(own))
          values[slots], segments[slots] = own, segment
          positions[slots] = np.arange(len(own))
          start += len(own)
      streams[stream] = Stream(values, segments, positions)
    target = streams.pop("summary", None)
    return Batch(streams, target)
