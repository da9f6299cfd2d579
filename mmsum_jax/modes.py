"""What each --mode does with the flags. A mode imports only what it needs."""

import dataclasses
import json
import logging
from pathlib import Path

from absl.flags import FlagValues

from mmsum_jax import config as configs
from mmsum_jax.errors import UserError
from mmsum_jax.evaluate import Options, evaluate
from mmsum_jax.metrics.scoring import DEFAULT_METRICS
from mmsum_jax.prepare import Source, open_dataset
from mmsum_jax.rundir import Run
from mmsum_jax.textfiles import read_lines

log = logging.getLogger("mmsum_jax")
Overrides = dict[str, str]

_SAMPLE_NOTICE = (
  "Running the built-in synthetic sample, as no corpus was named. "
  "For real data, pass --corpus_dir=FOLDER or --dataset=NAME."
)
_SHOWN_SUMMARIES = 3


def _require(flags: FlagValues, *names: str) -> None:
  if missing := [f"--{name}" for name in names if not flags[name].value]:
    raise UserError(f"--mode={flags.mode} needs {' and '.join(missing)}. See --help.")


def _refuse(flags: FlagValues, overrides: Overrides) -> None:
  for key in overrides:
    raise UserError(f"--mode={flags.mode} uses no config; drop --config.{key}.")


def _source(flags: FlagValues) -> Source:
  if flags.corpus_dir and flags.dataset:
    raise UserError("--dataset stands in for --corpus_dir; pass only one of them.")
  return Source(flags.corpus_dir, flags.features_dir, flags.dataset, flags.data_dir)


def _options(flags: FlagValues) -> Options:
  return Options(
    flags.split, flags.checkpoint, flags.visual, flags.profile, flags.metrics or None
  )


def _run(flags: FlagValues, may_be_sample: bool = True) -> Run:
  """The run that --workdir names, or else the one that --config has by default."""
  if flags.config:
    configs.find(configs.split_spec(flags.config)[0])
  if flags.workdir or not flags.config:
    _require(flags, "workdir")
    return Run(flags.workdir)
  name = Path(configs.split_spec(flags.config)[0]).stem
  run = Run(Path("runs", name))
  return (
    run if run.exists() or not may_be_sample else Run(Path("runs", f"{name}-sample"))
  )


def _or_sample(source: Source, spec: str) -> tuple[Source, str]:
  """With no data named, the sample; on that, the small size unless one is named."""
  if not source.named:
    if source.features_dir:
      raise UserError("--features_dir needs the corpus too; add --corpus_dir.")
    source = dataclasses.replace(source, sample=True)
  if source.sample:
    log.info(_SAMPLE_NOTICE)
    spec += ":small" if configs.split_spec(spec)[1] is None else ""
  return source, spec


def train_mode(flags: FlagValues, overrides: Overrides) -> None:
  from mmsum_jax.experiment import train_and_score

  if not (flags.workdir and Run(flags.workdir).exists()):
    _require(flags, "config")
  source, options = _source(flags), _options(flags)
  run = _run(flags, may_be_sample=not source.named)
  if run.exists():
    source = source.or_recorded(run.record().source)
  source, spec = _or_sample(source, flags.config or "")
  config = (
    configs.load(spec, overrides)
    if flags.config
    else configs.override(run.config(), overrides)
  )
  data = open_dataset(config, source)
  if scores := train_and_score(config, run, data, source, options):
    files = (
      options.folder(run) / f"{name}.txt"
      for name in ("ids", "references", "hypotheses")
    )
    for name, reference, summary in zip(
      *(read_lines(f)[:_SHOWN_SUMMARIES] for f in files), strict=True
    ):
      print(f"{name}\n  reference: {reference}\n  summary:   {summary}")
    print(json.dumps(scores))


def prepare_mode(flags: FlagValues, overrides: Overrides) -> None:
  _require(flags, "config", "corpus_dir")
  print(open_dataset(configs.load(flags.config, overrides), _source(flags)).name)


def eval_mode(flags: FlagValues, overrides: Overrides) -> None:
  run = _run(flags)
  config = run.config_for_use(overrides)
  if flags.visual == "removed":
    config.data.missing_visual = "allow"
  source = _source(flags)
  data = open_dataset(config, source.or_recorded(run.record().source))
  if not source.named and not run.was_trained_on(data):
    log.warning(f"{data.name} differs from the data that {run.path} was trained on.")
  print(json.dumps(evaluate(config, run, data, _options(flags))))


def predict_mode(flags: FlagValues, overrides: Overrides) -> None:
  from mmsum_jax.predict import predict

  _require(flags, "input")
  run = _run(flags)
  config = run.config_for_use(overrides)
  if run.record().source.sample:
    log.info(f"{run.path} was trained on the synthetic sample, and knows nothing else.")
  for row in predict(config, run, flags.input, flags.checkpoint, _source(flags)):
    print(json.dumps(row, ensure_ascii=False))


def score_mode(flags: FlagValues, overrides: Overrides) -> None:
  from mmsum_jax.score import score_files

  _require(flags, "hypotheses", "references")
  _refuse(flags, overrides)
  if len(flags.hypotheses) > 1:
    raise UserError(
      "--mode=score takes one --hypotheses file; for several, use --mode=compare."
    )
  scores = score_files(
    flags.hypotheses[0],
    flags.references,
    profile=flags.profile,
    metrics=flags.metrics or None,
  )
  print(json.dumps(scores))


def compare_mode(flags: FlagValues, overrides: Overrides) -> None:
  from mmsum_jax.compare import compare

  _refuse(flags, overrides)
  report = compare(
    workdirs=flags.workdirs,
    hypotheses=flags.hypotheses,
    references=flags.references,
    split=_options(flags).name,
    profile=flags.profile,
    metrics=flags.metrics or None,
    format=flags.format,
    summaries=flags.summaries,
  )
  print(report.rstrip("\n"))


def table_mode(flags: FlagValues, overrides: Overrides) -> None:
  from mmsum_jax import table

  _require(flags, "config")
  source, spec = _or_sample(_source(flags), flags.config)
  chosen = table.select(configs.call(spec, "get_table"), flags.rows)
  size = configs.split_spec(spec)[1]
  default = "-".join(filter(None, ["tables", size, "sample" * source.sample]))
  workdir = Path(flags.workdir or Path("runs", default))
  options = _options(flags)
  if flags.metrics:  # They add to the table's columns.
    wanted = list(dict.fromkeys([*DEFAULT_METRICS, *flags.metrics]))
    options = dataclasses.replace(options, metrics=wanted)
  results = table.train_rows(chosen, overrides, flags.seeds, workdir, source, options)
  corpus = (
    "the synthetic sample" if source.sample else flags.corpus_dir or flags.dataset
  )
  measured_on = f"the {options.name} split of {corpus}, at size {size or 'full'}"
  print(table.render(chosen, results, measured_on, flags.format))
