"""Finds the data that a command names, and prepares a raw corpus when it must."""

import dataclasses
import itertools
import logging
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import filelock
from ml_collections import ConfigDict

from mmsum_jax.config import streams_read
from mmsum_jax.data import dataset, features
from mmsum_jax.data.dataset import Dataset
from mmsum_jax.errors import UserError
from mmsum_jax.tfds_builders import sample

if TYPE_CHECKING:
  from mmsum_jax.tfds_builders.base import CorpusBuilder, Splits

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Source:
  """Where data comes from, as the flags of the same names give it."""

  corpus_dir: str | None = None
  features_dir: str | None = None
  dataset: str | None = None
  data_dir: str | None = None
  sample: bool = False

  @property
  def named(self) -> bool:
    return bool(self.corpus_dir or self.dataset or self.sample)

  def or_recorded(self, recorded: "Source") -> "Source":
    """What the user named, or else the data that a run was trained on."""
    data_dir = self.data_dir
    if not data_dir and os.path.isdir(
      recorded.data_dir or ""
    ):  # The run may have moved.
      data_dir = recorded.data_dir
    if self.named:
      return dataclasses.replace(self, data_dir=data_dir)
    if self.features_dir:
      recorded = dataclasses.replace(
        recorded, features_dir=self.features_dir, dataset=None
      )
    return dataclasses.replace(recorded, data_dir=data_dir)

  @property
  def data_folder(self) -> Path:
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return Path(self.data_dir or default).expanduser().absolute()


def open_dataset(config: ConfigDict, source: Source) -> Dataset:
  """The prepared data of `source`, checked against what the config reads.

  A run's record names both a corpus and a data set. The corpus comes first, as it may
  have changed; the data set serves once the raw files have gone.
  """
  data_dir = source.data_folder
  found = dataset.find(source.dataset, data_dir) if source.dataset else None
  if source.sample:
    found = _prepare(config, _sample_corpus(data_dir), None, data_dir)
  elif source.corpus_dir and (not source.dataset or os.path.exists(source.corpus_dir)):
    try:
      features_dir = (
        _existing(source.features_dir, "--features_dir")
        if source.features_dir
        else None
      )
      found = _prepare(
        config, _existing(source.corpus_dir, "--corpus_dir"), features_dir, data_dir
      )
    except UserError as error:
      if found is None:
        raise
      cause = str(error).splitlines()[0].rstrip(":")
      log.warning(f"Using {found.name}, as {source.corpus_dir} cannot be read: {cause}")
  if found is None:
    raise UserError(
      f"There is no prepared data set {source.dataset or 'for this run'} in "
      f"{data_dir}. Name its folder with --data_dir, or the corpus with --corpus_dir."
    )
  _check_inputs(config, found)
  return found


def _existing(path: str, flag: str) -> Path:
  found = Path(path).expanduser()
  if not found.exists():
    raise UserError(f"{path} does not exist. Check {flag}.")
  # A file that is a link keeps its place, since its rows' paths start from there.
  return found.resolve() if found.is_dir() else found.parent.resolve() / found.name


def _check_inputs(config: ConfigDict, data: Dataset) -> None:
  reads, total = streams_read(config), sum(data.sizes.values())
  if data.transcripts != config.data.transcripts:
    raise UserError(
      f"{data.name} has {data.transcripts} transcripts; pass "
      f"--config.data.transcripts={data.transcripts}, or prepare the other kind."
    )
  if "text" in reads and not data.with_text:
    raise UserError(
      f'This config reads text, but no example of {data.name} has any. Add "text" to '
      "the rows, or use a video-only config such as configs/baselines/mt.py."
    )
  if "visual" in reads and data.with_visual < total:
    missing = f"{total - data.with_visual:,} of the {total:,} examples"
    fault = f"{missing} of {data.name} have no features"
    if config.data.missing_visual != "allow":
      raise UserError(
        f"{fault}. Prepare the corpus with this config, or pass "
        "--config.data.missing_visual=allow."
      )
    log.info(f"{fault}.")


def _lock(path: Path) -> filelock.AcquireReturnProxy:
  """Waits for any other process that is preparing the same data."""
  try:
    return filelock.FileLock(path).acquire()
  except OSError as error:
    raise UserError(
      f"Cannot write to {path.parent}: {error.strerror}. Name another --data_dir."
    ) from None


def _sample_corpus(data_dir: Path) -> Path:
  folder = data_dir / "downloads" / "manual" / sample.NAME
  with _lock(folder.with_suffix(".lock")):
    if not folder.exists():
      partial = folder.with_suffix(".incomplete")
      shutil.rmtree(partial, ignore_errors=True)
      sample.write(partial)
      partial.rename(folder)
  return folder


def _builder_for(corpus: Path, kind: str, transcripts: str) -> type["CorpusBuilder"]:
  # Imported here, so that commands on prepared data do not wait for TFDS.
  from mmsum_jax.tfds_builders import how2, jsonl

  builders = {builder.name: builder for builder in (how2.How2, jsonl.Jsonl)}
  if kind and kind not in builders:
    raise UserError(f"data.corpus is {kind!r}; choose from {', '.join(builders)}.")
  allowed = [builders[kind]] if kind else list(builders.values())
  found = [builder for builder in allowed if builder.recognises(corpus)]
  if not found:
    layouts = "".join(f"\n  {builder.name}: {builder.LAYOUT}" for builder in allowed)
    raise UserError(f"Found no corpus in {corpus}. --corpus_dir must hold:{layouts}")
  if len(found) > 1:
    names = " or ".join(builder.name for builder in found)
    raise UserError(f"{corpus} could be {names}; choose with --config.data.corpus.")
  if all(offered.name != transcripts for offered in found[0].BUILDER_CONFIGS):
    raise UserError(
      f"A {found[0].name} corpus has no {transcripts} transcripts; leave "
      "data.transcripts as human."
    )
  return found[0]


def _settle_visual(config: ConfigDict, splits: "Splits") -> "Splits":
  """Settles all splits together, so that one message names every missing file."""
  settled = iter(features.settle(list(itertools.chain(*splits.values())), config))
  return {name: [next(settled) for _ in own] for name, own in splits.items() if own}


def _prepare(
  config: ConfigDict, corpus: Path, features_dir: Path | None, data_dir: Path
) -> Dataset | None:
  import tensorflow_datasets as tfds

  transcripts = config.data.transcripts
  builder = _builder_for(corpus, config.data.corpus, transcripts)
  splits = _settle_visual(config, builder.read(corpus, features_dir, transcripts))
  if not splits:
    raise UserError(f"{corpus} holds no examples. Check --corpus_dir.")
  config_name = builder.config_name(splits, transcripts)
  name = f"{builder.name}/{config_name}"
  if found := dataset.find(name, data_dir):
    return found
  with _lock(data_dir / builder.name / f".{config_name}.lock"):
    if not dataset.find(name, data_dir):
      # TFDS renames a folder into place when it is whole; anything else was cut short.
      shutil.rmtree(data_dir / name, ignore_errors=True)
      sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in splits.items())
      log.info(f"Preparing {sizes} examples in {data_dir / name}")
      builder(splits, transcripts, config_name, data_dir).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
      )
  return dataset.find(name, data_dir)
