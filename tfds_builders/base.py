"""What every corpus builder shares: the record layout and the writing of shards."""

import abc
import functools
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import google_crc32c
import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import writer
from tqdm import tqdm

from mmsum_jax.console import progress
from mmsum_jax.data import dataset, features, tfrecord
from mmsum_jax.data.schema import Row

Splits = Mapping[str, Sequence[Row]]
SHARD_EXAMPLES = 2_000  # About 1.4 GB of How2.


class _Writer(writer.ExampleWriter):
  """TFDS's own TFRecord writer needs TensorFlow."""

  def write(self, path: Any, examples: Iterable[tuple[Any, bytes]]) -> None:
    tfrecord.write(path, (record for _, record in examples))


class CorpusBuilder(tfds.core.ShardBasedBuilder):
  """A subclass says how to recognise its corpus and how to read its rows.

  Its BUILDER_CONFIGS are the values of `data.transcripts` that it offers.
  """

  VERSION = tfds.core.Version(dataset.VERSION)
  PROFILE: ClassVar[str]
  LAYOUT: ClassVar[str]

  @classmethod
  @abc.abstractmethod
  def recognises(cls, path: Path) -> bool:
    """Whether this corpus's files are there."""

  @classmethod
  @abc.abstractmethod
  def read(cls, path: Path, features_dir: Path | None, transcripts: str) -> Splits:
    """The rows of each split that exists."""

  @classmethod
  def config_name(cls, splits: Splits, transcripts: str) -> str:
    """A name that changes with any text or any feature file, without reading those."""
    fingerprint = hashlib.sha256()
    for split, rows in splits.items():
      for row in rows:
        entry: list[Any] = [split, row.id, row.text, row.summary]
        if row.visual:
          # Unlike mtime, ctime cannot be carried over by cp -p, rsync or tar.
          status = row.visual.stat()
          entry += [
            str(row.visual),
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
          ]
        fingerprint.update(json.dumps(entry).encode())
    return f"{transcripts}-{fingerprint.hexdigest()[:12]}"

  def __init__(
    self, splits: Splits, transcripts: str, config_name: str, data_dir: Path
  ):
    self._splits, self._transcripts = splits, transcripts
    self._rows = [row for rows in splits.values() for row in rows]
    self._files = [row.visual for row in self._rows if row.visual]
    self._width = features.common_width(self._files)
    self._digests = {"text": hashlib.sha256(), "visual": hashlib.sha256()}
    self._media: dict[str, int] = {}
    config = tfds.core.BuilderConfig(name=config_name)
    super().__init__(config=config, data_dir=data_dir, file_format="tfrecord")

  def _info(self) -> tfds.core.DatasetInfo:
    layout = {name: tfds.features.Text() for name in ("id", "text", "summary")}
    if self._width:
      layout["media"] = tfds.features.Text()
      layout["visual"] = tfds.features.Tensor(
        shape=(None, self._width), dtype=np.float16, encoding="bytes"
      )
    return tfds.core.DatasetInfo(
      builder=self,
      description=self.__doc__,
      features=tfds.features.FeaturesDict(layout),
      metadata=tfds.core.MetadataDict(),
      disable_shuffling=True,
    )

  def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
    self._bar: tqdm = progress("Preparing", total=len(self._rows))
    try:
      with self._bar:
        super()._download_and_prepare(dl_manager, download_config)
    except features.FeatureError:
      features.check_all(self._files, self._width)  # Reports the other faults too.
      raise
    self.info.metadata.update(
      sizes={split: len(rows) for split, rows in self._splits.items()},
      digests={name: own.hexdigest()[:16] for name, own in self._digests.items()},
      profile=self.PROFILE,
      transcripts=self._transcripts,
      feature_width=self._width,
      with_text=sum(bool(row.text.strip()) for row in self._rows),
      with_visual=len(self._files),
    )

  def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
    return {
      split: [
        functools.partial(self._records, split, rows[start : start + SHARD_EXAMPLES])
        for start in range(0, len(rows), SHARD_EXAMPLES)
      ]
      for split, rows in self._splits.items()
    }

  def _records(self, split: str, rows: Sequence[Row]) -> Iterator[tuple[int, Any]]:
    for key, row in enumerate(rows):
      visual, media = np.zeros((0, self._width), np.float16), ""
      if row.visual:
        visual = features.load(row.visual, self._width)
        media = str(
          self._media.setdefault(os.path.realpath(row.visual), len(self._media))
        )
      record: dict[str, Any] = {
        "id": str(row.id),
        "text": row.text,
        "summary": row.summary,
      }
      self._digests["text"].update(json.dumps([split, record]).encode())
      self._digests["visual"].update(b"%d," % google_crc32c.value(visual.tobytes()))
      record |= {"media": media, "visual": visual} if self._width else {}
      yield key, record
      record.clear()  # TFDS holds on to a whole shard's records, only to count them.
      self._bar.update()

  def _example_writer(self) -> writer.ExampleWriter:
    return _Writer(self.info.file_format)

  def _log_download_bytes(self) -> None:
    """TFDS would print to standard output, which is for results."""

  _log_download_done = _log_download_bytes
