"""Loads and checks visual features: one .npy matrix [clips, width] for each video."""

import collections
import contextlib
import dataclasses
import logging
import os
import tokenize
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from mmsum_jax.config import streams_read
from mmsum_jax.console import progress
from mmsum_jax.data.schema import Row
from mmsum_jax.errors import UserError, some

log = logging.getLogger(__name__)

_FLOAT16_EXPONENT = 0x7C00


class FeatureError(UserError):
  """One unusable feature file."""


def _open(path: Path, width: int | None) -> np.ndarray:
  """Maps the file, and checks all that its header tells."""
  expected = f"expected shape (clips, {width or 'width'}) with at least one clip"
  if path.suffix.lower() != ".npy":
    raise FeatureError(f"{path}: not a .npy file; extract features from it first")
  try:
    array = np.lib.format.open_memmap(path, mode="r")
  except (OSError, ValueError, SyntaxError, tokenize.TokenError) as error:
    raise FeatureError(f"{path}: cut off or unreadable ({error}); {expected}") from None
  if array.ndim != 2 or not array.size or array.shape[1] != (width or array.shape[1]):
    raise FeatureError(f"{path}: has shape {array.shape}; {expected}")
  if array.dtype.kind not in "fiub":
    raise FeatureError(f"{path}: holds {array.dtype}; expected real numbers")
  return array


def load(path: Path, width: int | None) -> np.ndarray:
  """The file's features in float16."""
  array = _open(path, width)
  with np.errstate(over="ignore"):
    half = np.array(array, np.float16, order="C")
  # On the bits, this is several times quicker than np.isfinite on float16.
  if (half.view(np.uint16) & _FLOAT16_EXPONENT).max() == _FLOAT16_EXPONENT:
    fault = "NaN or infinity"
    if np.isfinite(array).all():
      fault = "values beyond float16's range of 65,504"
    raise FeatureError(
      f"{path}: holds {fault}; expected finite numbers of shape (clips, {width})"
    )
  return half


def check_all(paths: Iterable[Path], width: int | None) -> None:
  """Reads every file, and reports all the unusable ones together."""
  faults = []
  for path in progress("Checking features", list(dict.fromkeys(paths)), unit=" files"):
    try:
      load(path, width)
    except FeatureError as error:
      faults.append(str(error))
  if faults:
    listed = "\n  ".join(faults)
    raise UserError(
      f"{len(faults):,} feature file(s) cannot be used:\n  {listed}\n"
      "Write them again, or delete them and pass --config.data.missing_visual=allow."
    )


def common_width(paths: Iterable[Path]) -> int:
  """The width of the files, from their headers; 0 if there are none."""
  paths = list(dict.fromkeys(paths))
  widths: collections.Counter[int] = collections.Counter()
  for path in progress("Reading feature shapes", paths, unit=" files"):
    with contextlib.suppress(FeatureError):
      widths[_open(path, None).shape[1]] += 1
  width = max(widths, key=widths.__getitem__, default=0)
  if widths[width] != len(paths):
    check_all(paths, width or None)
  return width


def settle(rows: Sequence[Row], config: ConfigDict) -> list[Row]:
  """Keeps the feature files that the config reads, under `data.missing_visual`."""
  wanted = "visual" in streams_read(config)
  settled, missing = [], []
  for row in rows:
    found = wanted and row.visual is not None and os.path.isfile(row.visual)
    settled.append(row if found else dataclasses.replace(row, visual=None))
    if wanted and not found:
      missing.append(f"{row.id} ({row.visual or 'names no video'})")
  if missing and config.data.missing_visual != "allow":
    listed = some(missing, separator="\n  ")
    raise UserError(
      f"{len(missing):,} of {len(rows):,} examples have no feature file:\n  {listed}\n"
      "If the files are elsewhere, name their folder with --features_dir. To go on "
      "without them, pass --config.data.missing_visual=allow, or use a text-only "
      "config such as configs/baselines/ft.py."
    )
  if absent := [
    str(a.visual) for a, b in zip(rows, settled, strict=True) if wanted and a != b
  ]:
    log.warning(
      f"Going on without {len(absent):,} absent feature file(s): {some(absent, 3)}"
    )
  return settled
