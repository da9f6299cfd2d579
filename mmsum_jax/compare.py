"""Puts systems side by side, each tested against the first."""

from collections.abc import Iterator, Sequence

from mmsum_jax import lineup, tabular
from mmsum_jax.errors import UserError
from mmsum_jax.metrics import scoring, significance
from mmsum_jax.metrics.measurement import Measurement

_HEADER = (
  *("metric", "system", "score", "95% low", "95% high"),
  *("difference", "p (t-test)", "p (bootstrap)", "profile"),
)


def compare(
  *,
  workdirs: Sequence[str] = (),
  hypotheses: Sequence[str] = (),
  references: Sequence[str] = (),
  split: str = "test",
  profile: str | None = None,
  metrics: Sequence[str] | None = None,
  format: str = "markdown",
  summaries: int = 0,
  seed: int = 0,
) -> str:
  """A table of scores, then one of the first `summaries` examples (-1 for all)."""
  tabular.check_format(format)
  if summaries < -1:
    raise UserError(f"--summaries is {summaries}. Give a count, or -1 for all.")
  if seed < 0:
    raise UserError(f"The seed is {seed}. Give a whole number from 0 up.")
  outputs = lineup.read(
    workdirs=workdirs,
    hypotheses=hypotheses,
    references=references,
    split=split,
    profile=profile,
  )
  if len(outputs.ids) < 2:
    raise UserError("Intervals need two examples or more. For one, use --mode=score.")
  tables = [tabular.render(_HEADER, list(_score_rows(outputs, metrics, seed)), format)]
  if summaries:
    tables.append(_summaries_table(outputs, summaries, format))
  return "\n\n".join(tables)


def _score_rows(
  outputs: lineup.Lineup, metrics: Sequence[str] | None, seed: int
) -> Iterator[list[str]]:
  measured = [
    scoring.measure(texts, outputs.references, profile=outputs.profile, metrics=metrics)
    for texts in outputs.systems.values()
  ]
  for metric in measured[0]:
    systems = [system[metric] for system in measured]
    figures = _figures(systems, seed, digits=3 if metric == "cider" else 2)
    for name, cells in zip(outputs.systems, figures, strict=True):
      yield [metric, name, *cells, outputs.profile]


def _figures(
  systems: Sequence[Measurement], seed: int, digits: int
) -> Iterator[list[str]]:
  """Each system's score and interval; after the first, its difference and p-values."""
  resampled = significance.resample(systems, seed)
  for position, (system, scores) in enumerate(zip(systems, resampled, strict=True)):
    cells = [f"{x:.{digits}f}" for x in (system.value, *significance.interval(scores))]
    if position == 0:
      yield [*cells, "", "", ""]
      continue
    difference = system.value - systems[0].value
    by_t_test = significance.t_test(systems[0], system)
    by_bootstrap = significance.bootstrap_test(difference, scores - resampled[0])
    tests = [f"{p:.3g}" for p in (by_t_test, by_bootstrap)]
    yield [*cells, f"{difference:z.{digits}f}", *tests]


def _summaries_table(outputs: lineup.Lineup, count: int, format: str) -> str:
  several = len(outputs.references[0])
  names = [f"reference {n + 1}" if several > 1 else "reference" for n in range(several)]
  examples = zip(
    outputs.ids, outputs.references, *outputs.systems.values(), strict=True
  )
  rows = [[example_id, *wanted, *written] for example_id, wanted, *written in examples]
  shown = rows if count == -1 else rows[:count]
  return tabular.render(["id", *names, *outputs.systems], shown, format)
