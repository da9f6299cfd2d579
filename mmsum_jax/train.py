"""The one train loop."""

import logging
import math
import shutil
import time
from collections.abc import Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from mmsum_jax import sharding
from mmsum_jax.checkpoints import Checkpoints
from mmsum_jax.config import last_step, streams_read
from mmsum_jax.console import progress
from mmsum_jax.data import tokenizers
from mmsum_jax.data.collate import Tokenized
from mmsum_jax.data.dataset import Dataset
from mmsum_jax.data.pipeline import Batches
from mmsum_jax.data.schema import Examples, each
from mmsum_jax.errors import UserError
from mmsum_jax.models import build
from mmsum_jax.optimizer import State
from mmsum_jax.rundir import Run
from mmsum_jax.steps import Trainer
from mmsum_jax.trainlog import TrainLog
from mmsum_jax.validate import Validation

log = logging.getLogger(__name__)

_LEAST_STEPS_BETWEEN_VALIDATIONS = 50


def fit(config: ConfigDict, run: Run, data: Dataset) -> None:
  """Trains to the config's last step, from the run's last checkpoint if it has one."""
  settings, examples = config.train, data.split("train")
  first, last = run.last_step(), last_step(config, len(examples))
  if first >= last:
    log.info(f"{run.path} is already trained to step {first:,}.")
    return

  reader = build.reader(config, _tokenizer(config, run, examples), data.feature_width)
  mesh = sharding.local_mesh()
  trainer = Trainer(config, build.model(config, reader.tokenizer.size), reader, mesh)
  tokenized = Tokenized(examples, reader, "train")
  batches = Batches(tokenized, settings.batch_size, config.data.buckets, mesh)
  validation = None
  if "validation" in data.sizes:
    validation = Validation(config, data.split("validation"), reader, trainer)
  else:
    log.info("The corpus has no validation split; the last checkpoint counts as best.")
  shapes = trainer.initialize.eval_shape()
  log.info(
    f"Training {sum(x.size for x in jax.tree.leaves(shapes.params)):,} parameters on "
    f"{len(examples):,} examples, from step {first:,} to {last:,}, in {run.path} "
    f"({mesh.size} x {jax.local_devices()[0].device_kind}, {trainer.model.dtype}, "
    f"vocabulary {reader.tokenizer.size:,}, {batches.padding:.0%} padding)."
  )

  with (
    Checkpoints(run.checkpoints, writable=True) as checkpoints,
    TrainLog(run.path, first) as record,
  ):
    if first:
      placement = sharding.replicated(mesh)
      state = State(**checkpoints.restore(first, placement, **shapes._asdict()))
    else:
      state = trainer.initialize()
    stops = _train(config, trainer, state, batches, range(first, last), record)
    for step, state, validates in stops:
      loss = None
      if validation and validates:
        loss = validation.loss(state.params)
        _check_finite(step, {"validation loss": loss})
        log.info(f"step {step:,}: validation loss {loss:.4f}")
        record.scalars(step, {"validation_loss": loss})
        record.text(step, "summaries", validation.samples(state.params))
      checkpoints.save(step, state, loss)


def _train(
  config: ConfigDict,
  trainer: Trainer,
  state: State,
  batches: Batches,
  steps: range,
  record: TrainLog,
) -> Iterator[tuple[int, State, bool]]:
  """Updates and logs; yields each step to save, its state, and whether to validate."""
  settings, epoch = config.train, len(batches)
  epochs_apart = math.ceil(_LEAST_STEPS_BETWEEN_VALIDATIONS / epoch)
  validate_every = settings.validate_every or epoch * epochs_apart
  seen, since, metrics = 0, time.perf_counter(), None
  bar = progress(
    "Training",
    batches.shuffled(config.seed, steps),
    initial=steps.start,
    total=steps.stop,
    unit=" steps",
  )
  for step, (group, batch) in enumerate(bar, steps.start + 1):
    earlier = metrics
    state, metrics = trainer.update(state, batch, np.int32(step))
    jax.block_until_ready(earlier)  # A step behind, so that the device stays busy.
    seen += len(group.examples)
    logs, validates = (
      step % every == 0 or step == steps.stop
      for every in (settings.log_every, validate_every)
    )
    saves = validates or step % settings.checkpoint_every == 0
    if not (logs or saves):
      continue
    values = {name: float(value) for name, value in metrics.items()}
    _check_finite(step, values)
    if logs:
      speed = seen / (time.perf_counter() - since)
      record.scalars(step, values | {"examples_per_second": speed})
      log.info(f"step {step:,}: loss {values['loss']:.4f}, {speed:,.1f} examples/s")
      seen, since = 0, time.perf_counter()
    if saves:
      paused = time.perf_counter()
      yield step, state, validates
      since += time.perf_counter() - paused


def _check_finite(step: int, metrics: dict[str, float]) -> None:
  for name, value in metrics.items():
    if not math.isfinite(value):
      raise UserError(
        f"The {name} is {value} at step {step:,}, so training stopped; any earlier "
        "checkpoints are kept. Start a run with a lower --config.train.learning_rate."
      )


def _tokenizer(
  config: ConfigDict, run: Run, examples: Examples
) -> tokenizers.Tokenizer:
  settings = config.data
  if run.last_step():
    return tokenizers.load(run.tokenizer, settings.tokenizer)
  reads_text = "text" in streams_read(config)
  bar = progress("Learning the vocabulary", each(examples), total=len(examples))
  texts = (f"{e.text} {e.summary}" if reads_text else e.summary for e in bar)
  tokenizer = tokenizers.train(
    texts, settings.tokenizer, settings.vocab_size, settings.min_word_examples
  )
  shutil.rmtree(run.tokenizer, ignore_errors=True)
  run.tokenizer.mkdir()
  tokenizer.save(run.tokenizer)
  return tokenizer
