"""Opens prepared data sets, for random access and without importing TFDS."""

import dataclasses
import json
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mmsum_jax.data import tfrecord
from mmsum_jax.data.schema import Example
from mmsum_jax.errors import UserError

VERSION = "1.0.0"


class Split:
  """The examples of one split, in the corpus's order. Features are mapped, not read."""

  def __init__(self, records: list[memoryview], feature_width: int):
    self._records = records
    self._width = feature_width

  def __len__(self) -> int:
    return len(self._records)

  def __getitem__(self, index: int) -> Example:
    fields = tfrecord.fields(self._records[index])
    name, text, summary = (
      str(fields[key], "utf-8") for key in ("id", "text", "summary")
    )
    if not fields.get("visual"):
      return Example(name, text, summary)
    visual = np.frombuffer(fields["visual"], "<f2").reshape(-1, self._width)
    return Example(name, text, summary, visual, int(bytes(fields["media"])))


@dataclasses.dataclass(frozen=True)
class Dataset:
  """A prepared data set.

  Attributes:
    sizes: Examples in each split that it has.
    digests: Identify the "text" and the "visual" content, wherever it was prepared.
    feature_width: 0 if it has no features.
    with_text, with_visual: How many examples have that input.
  """

  name: str
  folder: Path
  sizes: dict[str, int]
  digests: dict[str, str]
  profile: str
  transcripts: str
  feature_width: int
  with_text: int
  with_visual: int

  def digest(self, streams: Collection[str]) -> str:
    """Identifies all that a model of those streams sees; summaries count as text."""
    return self.digests["text"] + self.digests["visual"] * ("visual" in streams)

  def require(self, split: str) -> None:
    if split not in self.sizes:
      known = ", ".join(self.sizes)
      raise UserError(f"{self.name} has no {split} split; choose --split from {known}.")

  def split(self, name: str) -> Split:
    self.require(name)
    shards = sorted(self.folder.glob(f"*-{name}.tfrecord-*"))
    records = [record for shard in shards for record in tfrecord.read(shard)]
    if len(records) != self.sizes[name]:
      raise UserError(
        f"{self.folder} is damaged: its {name} split has {len(records):,} of "
        f"{self.sizes[name]:,} examples. Delete the folder and prepare it again."
      )
    return Split(records, self.feature_width)


def find(name: str, data_dir: Path) -> Dataset | None:
  """The finished data set of that name, if there is one."""
  path, _, version = name.partition(":")
  folder = data_dir / path / (version or VERSION)
  if not (folder / "metadata.json").is_file():
    return None
  if folder.name != VERSION:
    raise UserError(
      f"{folder} is not in format {VERSION}; upgrade mmsum-jax to read it."
    )
  metadata = json.loads((folder / "metadata.json").read_bytes())
  return Dataset(f"{path}:{VERSION}", folder, **metadata)
