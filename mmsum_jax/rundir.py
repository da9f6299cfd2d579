"""A run directory: its config, and its record of what it was trained on."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from mmsum_jax import config as configs
from mmsum_jax.data.dataset import Dataset
from mmsum_jax.errors import UserError
from mmsum_jax.prepare import Source
from mmsum_jax.textfiles import write_text

FORMAT, _FORMAT_KEY = 1, "mmsum_jax_format"
_WRITTEN = (
  "run.json",
  "config.json",
  "metrics.jsonl",
  "tokenizer",
  "checkpoints",
  "eval",
)
# Settings that change neither the weights' shapes nor the batches and their updates.
_FREE_ON_RESUME = (
  "train.steps", "train.epochs", "train.log_every", "train.checkpoint_every",
  "train.validate_every", "decode.", "precision", "data.corpus", "data.missing_visual",
)  # fmt: skip
_FREE_IN_USE = (
  "decode.", "precision", "seed", "data.corpus", "data.missing_visual",
  "data.transcripts",
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Record:
  """The data of a run; see `Dataset` for the fields."""

  source: Source
  digest: str
  profile: str
  feature_width: int

  @classmethod
  def of(cls, config: ConfigDict, data: Dataset, source: Source) -> "Record":
    corpus_dir, features_dir = (
      path and str(Path(path).expanduser().absolute())
      for path in (source.corpus_dir, source.features_dir)
    )
    data_dir = str(data.folder.parents[2])
    found = Source(corpus_dir, features_dir, data.name, data_dir, source.sample)
    digest = data.digest(configs.streams_read(config))
    return cls(found, digest, data.profile, data.feature_width)


class Run:
  """Nothing in the directory names the directory, so it can be moved or copied."""

  def __init__(self, path: str | Path):
    self.path = Path(path).expanduser()
    self.tokenizer = self.path / "tokenizer"
    self.checkpoints = self.path / "checkpoints"
    self._config, self._record = self.path / "config.json", self.path / "run.json"

  def _fields(self) -> dict[str, Any] | None:
    """The content of run.json, if it is there and is ours."""
    try:
      fields = json.loads(self._record.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
      return None
    return fields if isinstance(fields, dict) and _FORMAT_KEY in fields else None

  def exists(self) -> bool:
    return self._fields() is not None and self._config.is_file()

  def last_step(self) -> int:
    """That of the last checkpoint, or 0. Orbax numbers one only once it is whole."""
    names = (folder.name for folder in self.checkpoints.glob("*"))
    return max((int(name) for name in names if name.isdigit()), default=0)

  def record(self) -> Record:
    fields = self._fields()
    if fields is None or not self._config.is_file():
      raise UserError(
        f"There is no run in {self.path}. Check --workdir, or train first."
      )
    if fields.pop(_FORMAT_KEY) > FORMAT:
      raise UserError(f"{self.path} comes from a newer release; upgrade mmsum-jax.")
    return Record(Source(**fields.pop("source")), **fields)

  def config(self) -> ConfigDict:
    self.record()
    return ConfigDict(json.loads(self._config.read_bytes())).lock()

  def config_for_use(self, overrides: dict[str, str]) -> ConfigDict:
    """The config for evaluation or prediction, with the overrides that suit those."""
    saved = self.config()
    config = configs.override(saved, overrides)
    for key, old, _ in configs.differences(saved, config):
      if not key.startswith(_FREE_IN_USE):
        raise UserError(
          f"{self.path} was trained with {key}={old}; drop --config.{key}."
        )
    return config

  def was_trained_on(self, data: Dataset) -> bool:
    return self.record().digest == data.digest(configs.streams_read(self.config()))

  def check_resumable(self, config: ConfigDict, data: Dataset) -> None:
    changes = [
      f"{key}: {old} -> {new}"
      for key, old, new in configs.differences(self.config(), config)
      if not key.startswith(_FREE_ON_RESUME)
    ]
    if not self.was_trained_on(data):
      changes.append(f"the corpus: {self.record().source.dataset} -> {data.name}")
    if (
      configs.is_neural(config)
      and (last := configs.last_step(config, data.sizes.get("train", 0)))
      < self.last_step()
    ):
      changes.append(
        f"the last step: {self.last_step():,} (already trained) -> {last:,}"
      )
    if changes:
      listed = "".join(f"\n  {change}" for change in changes)
      raise UserError(
        f"{self.path} holds a run that differs from this one:{listed}\n"
        "Name another --workdir for a new run, or undo the change to resume."
      )

  @contextlib.contextmanager
  def writing(self) -> Iterator[None]:
    """Claims the directory. The system drops the lock when the process dies."""
    if self._fields() is None and any((self.path / name).exists() for name in _WRITTEN):
      raise UserError(
        f"{self.path} holds files of another program; name another --workdir."
      )
    try:
      lock = filelock.FileLock(self.path / ".lock").acquire(timeout=0)
    except filelock.Timeout:
      raise UserError(
        f"Another process is training in {self.path}; wait, or name another --workdir."
      ) from None
    with lock:
      yield

  def describe(self, config: ConfigDict, record: Record) -> None:
    fields = {_FORMAT_KEY: FORMAT, **dataclasses.asdict(record)}
    write_text(self._record, json.dumps(fields, indent=2) + "\n")
    write_text(self._config, config.to_json(indent=2) + "\n")
