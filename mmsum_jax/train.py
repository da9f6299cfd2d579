"""The one train loop."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from mmsum_jax import sharding
from mmsum_jax.checkpoints import Checkpoints
from mmsum_jax.config import streams_read
from mmsum_jax.console import progress
from mmsum_jax.data import pipeline, plan, tokenizers
from mmsum_jax.data.collate import Reader, Tokenized
from mmsum_jax.data.dataset import Dataset
from mmsum_jax.data.schema import Examples, each
from mmsum_jax.decode import Decoding
from mmsum_jax.errors import UserError
from mmsum_jax.models import build
from mmsum_jax.models.summarizer import Summarizer
from mmsum_jax.rundir import Run
from mmsum_jax.steps import State, Trainer
from mmsum_jax.structs import Batch
from mmsum_jax.trainlog import TrainLog

log = logging.getLogger(__name__)

_LENGTH_MULTIPLE = 8
_LEAST_STEPS_BETWEEN_VALIDATIONS = 50
_SAMPLE_SUMMARIES = 4


class Batches:
  """A split in length buckets, ready to be shuffled for training or read in order."""

  def __init__(self, config: ConfigDict, examples: Examples, reader: Reader, name: str):
    self._data, self._size = Tokenized(examples, reader, name), config.train.batch_size
    self._buckets = plan.buckets(
      self._data.lengths, self._size, config.data.buckets, _LENGTH_MULTIPLE
    )
    self.schedule = plan.Schedule(self._buckets, self._size, config.seed)

  @property
  def padding(self) -> float:
    """The share of slots that hold nothing."""
    slots = sum(len(bucket.examples) * sum(bucket.shape) for bucket in self._buckets)
    return 1 - float(self._data.lengths.sum()) / slots

  def shuffled(self, steps: range) -> Iterator[tuple[plan.Group, Batch]]:
    return pipeline.batches(
      self._data, self.schedule, steps, self._size, sharding.local_mesh()
    )

  def in_order(self) -> Iterator[tuple[plan.Group, Batch]]:
    groups = plan.in_order(self._buckets, self._size)
    return pipeline.batches(
      self._data, groups, range(len(groups)), self._size, sharding.local_mesh()
    )


def _tokenizer(
  config: ConfigDict, run: Run, examples: Examples
) -> tokenizers.Tokenizer:
  settings = config.data
  if run.has_checkpoint():
    return tokenizers.load(run.tokenizer, settings.tokenizer)
  reads_text = "text" in streams_read(config)
  bar = progress("Learning the vocabulary", each(examples), total=len(examples))
  texts = (f"{example.text * reads_text} {example.summary}" for example in bar)
  tokenizer = tokenizers.train(
    texts, settings.tokenizer, settings.vocab_size, settings.min_word_examples
  )
  shutil.rmtree(run.tokenizer, ignore_errors=True)
  run.tokenizer.mkdir()
  tokenizer.save(run.tokenizer)
  return tokenizer


def _validator(
  config: ConfigDict,
  data: Dataset,
  model: Summarizer,
  reader: Reader,
  trainer: Trainer,
  record: TrainLog,
) -> Callable[[int, Any], float | None]:
  """A function of the step and weights, which logs and returns the validation loss."""
  if "validation" not in data.sizes:
    log.info(
      "The corpus has no validation split, so the last checkpoint counts as the best."
    )
    return lambda step, params: None
  examples = data.split("validation")
  batches, decoding = (
    Batches(config, examples, reader, "validation"),
    Decoding(config, model, reader),
  )
  samples = [examples[index] for index in range(min(_SAMPLE_SUMMARIES, len(examples)))]

  def validate(step: int, params: Any) -> float:
    bar = progress(
      "Validating",
      batches.in_order(),
      total=batches.schedule.steps_per_epoch,
      unit=" batches",
    )
    terms = [jax.device_get(trainer.loss(params, batch)) for _, batch in bar]
    loss = sum(float(term.total) for term in terms) / sum(
      int(term.count) for term in terms
    )
    _check_finite(step, {"validation_loss": loss})
    log.info(f"step {step:,}: validation loss {loss:.4f}")
    record.scalars(step, {"validation_loss": loss})
    pairs = zip(samples, decoding(params, samples, "sample"), strict=True)
    lines = [
      (f"reference: {e.summary}", f"model: {summary}", "") for e, summary in pairs
    ]
    record.text(step, "summaries", sum(lines, ()))
    return loss

  return validate


def _check_finite(step: int, metrics: dict[str, float]) -> None:
  for name, value in metrics.items():
    if not math.isfinite(value):
      raise UserError(
        f"The {name} is {value} at step {step:,}, so training stopped; earlier checkpoints "
        "are kept. Train in a new --workdir with a lower --config.train.learning_rate."
      )


def fit(config: ConfigDict, run: Run, data: Dataset) -> None:
  """Trains until the config's last step, from the run's last checkpoint if it has one."""
  settings, examples = config.train, data.split("train")
  steps_per_epoch = math.ceil(len(examples) / settings.batch_size)
  last = settings.steps or settings.epochs * steps_per_epoch
  validate_every = settings.validate_every or steps_per_epoch * math.ceil(
    _LEAST_STEPS_BETWEEN_VALIDATIONS / steps_per_epoch
  )
  with Checkpoints(run.checkpoints, writable=True) as checkpoints:
    first = checkpoints.find("last") if run.has_checkpoint() else 0
    if first >= last:
      log.info(f"{run.path} is already trained to step {first:,}.")
      return
    reader = build.reader(config, _tokenizer(config, run, examples), data.feature_width)
    model, mesh = build.model(config, reader.tokenizer.size), sharding.local_mesh()
    trainer = Trainer(config, model, mesh)
    batches = Batches(config, examples, reader, "train")
    if first:
      shapes = trainer.initializer(reader).eval_shape()._asdict()
      state = State(**checkpoints.restore(first, sharding.replicated(mesh), **shapes))
      log.info(f"Resuming {run.path} from step {first:,}.")
    else:
      state = trainer.initializer(reader)()
    log.info(
      f"Training {sum(x.size for x in jax.tree.leaves(state.params)):,} parameters on "
      f"{len(examples):,} examples to step {last:,} in {run.path} "
      f"({mesh.size} x {jax.local_devices()[0].device_kind}, {model.dtype}, "
      f"{reader.tokenizer.size:,} tokens, {batches.padding:.0%} padding)."
    )

    with (
      TrainLog(run.path, first) as record,
      progress("Training", initial=first, total=last, unit=" steps") as bar,
    ):
      validate = _validator(config, data, model, reader, trainer, record)
      seen, since, metrics = 0, time.perf_counter(), None
      for step, (group, batch) in enumerate(
        batches.shuffled(range(first, last)), first + 1
      ):
        earlier = metrics
        state, metrics = trainer.update(state, batch, np.int32(step))
        jax.block_until_ready(earlier)  # A step behind, so that the device stays busy.
        seen += len(group.examples)
        bar.update()
        validates = step % validate_every == 0 or step == last
        saves = validates or step % settings.checkpoint_every == 0
        if not saves and step % settings.log_every:
          continue
        values = {name: float(value) for name, value in metrics.items()}
        _check_finite(step, values)
        if step % settings.log_every == 0 or step == last:
          speed = seen / (time.perf_counter() - since)
          record.scalars(step, values | {"examples_per_second": speed})
          log.info(f"step {step:,}: loss {values['loss']:.4f}, {speed:,.1f} examples/s")
          seen, since = 0, time.perf_counter()
        if saves:
          paused = time.perf_counter()
          checkpoints.save(
            step, state, validate(step, state.params) if validates else None
          )
          since += time.perf_counter() - paused
