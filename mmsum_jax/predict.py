"""Summarises a user's own rows with a trained run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from mmsum_jax import systems
from mmsum_jax.config import streams_read
from mmsum_jax.data import features, jsonl
from mmsum_jax.data.schema import Example, Row
from mmsum_jax.errors import UserError, some
from mmsum_jax.prepare import Source
from mmsum_jax.rundir import Run


@dataclasses.dataclass(frozen=True)
class _Loading:
  """Loads features when they are asked for, so that memory holds only a few batches."""

  rows: Sequence[Row]
  width: int

  def __len__(self) -> int:
    return len(self.rows)

  def __getitem__(self, index: int) -> Example:
    row = self.rows[index]
    visual = features.load(row.visual, self.width) if row.visual else None
    return Example(row.id, row.text, visual=visual)


def _read(path: str, features_dir: str | None) -> list[Row]:
  rows = list(jsonl.read(path, summaries=False).values())
  return jsonl.locate(
    rows, Path(path).parent, Path(features_dir) if features_dir else None
  )


def predict(
  config: ConfigDict, run: Run, path: str, checkpoint: str, source: Source
) -> list[dict[str, Any]]:
  """An id and a summary for each row of a JSONL file, in its order."""
  reads, width = streams_read(config), run.record().feature_width
  rows = features.settle(_read(path, source.features_dir), config)
  files = [row.visual for row in rows if row.visual]
  if files and not width:
    raise UserError(f"{run.path} was trained without features; drop them from {path}.")
  features.check_all(files, width)
  if blank := [
    str(r.id) for r in rows if not (r.visual or ("text" in reads and r.text.strip()))
  ]:
    wanted = " or ".join(
      {"text": '"text"', "visual": '"video"'}[name] for name in reads
    )
    raise UserError(
      f"{path}: this model reads {wanted}; add that to the rows {some(blank)}."
    )
  if not rows:
    return []
  system = systems.load(run, config, checkpoint, source.data_dir)
  summaries = system.summarize(_Loading(rows, width))
  return [
    {"id": r.id, "summary": summary} for r, summary in zip(rows, summaries, strict=True)
  ]
