"""Decodes a split, scores it, and writes the results into the run directory."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from mmsum_jax import metrics, systems
from mmsum_jax.config import streams_read
from mmsum_jax.data import visual
from mmsum_jax.data.dataset import Dataset
from mmsum_jax.data.schema import Examples, each
from mmsum_jax.errors import UserError
from mmsum_jax.rundir import Run
from mmsum_jax.textfiles import write_lines, write_text


@dataclasses.dataclass(frozen=True)
class Options:
  """What to evaluate, as the flags of the same names give it."""

  split: str = "test"
  checkpoint: str = "best"
  visual: str = "true"
  profile: str | None = None
  metrics: Sequence[str] | None = None

  @property
  def name(self) -> str:
    return self.split if self.visual == "true" else f"{self.split}-{self.visual}"

  def folder(self, run: Run) -> Path:
    return run.path / "eval" / self.name


def evaluate(
  config: ConfigDict, run: Run, data: Dataset, options: Options
) -> dict[str, Any]:
  profile = options.profile or data.profile
  metrics.check(profile, options.metrics)
  examples: Examples = data.split(options.split)
  if options.visual == "removed":
    examples = visual.removed(examples)
  elif "visual" in streams_read(config):
    _check_width(run, data)
  if options.visual == "swapped":
    examples = visual.swapped(examples, config.seed)

  system = systems.load(run, config, options.checkpoint, str(data.folder.parents[2]))
  hypotheses = [" ".join(summary.split()) for summary in system.summarize(examples)]
  references = [" ".join(example.summary.split()) for example in each(examples)]

  folder = options.folder(run)
  # Without scores.json, the other files cannot be taken for a finished evaluation.
  (folder / "scores.json").unlink(missing_ok=True)
  write_lines(folder / "ids.txt", (str(example.id) for example in each(examples)))
  write_lines(folder / "hypotheses.txt", hypotheses)
  write_lines(folder / "references.txt", references)
  origin = {
    "dataset": data.name,
    "step": system.step,
    "decode": config.decode.to_dict(),
  }
  write_text(folder / "origin.json", json.dumps(origin, indent=2) + "\n")
  scores = metrics.score(
    hypotheses, references, profile=profile, metrics=options.metrics
  )
  write_text(folder / "scores.json", json.dumps(scores, indent=2) + "\n")
  return scores


def _check_width(run: Run, data: Dataset) -> None:
  trained = run.record().feature_width
  if data.feature_width not in (0, trained):
    raise UserError(
      f"{data.name} has features of width {data.feature_width}, but {run.path} was "
      f"trained on {f'width {trained}' if trained else 'none'}. Use features from the "
      "same extractor, or --visual=removed."
    )
