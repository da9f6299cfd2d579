"""What a table is."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict


@dataclasses.dataclass(frozen=True)
class Row:
  """`name` is the row's folder, so tables that share a row train it once.

  `published` has a value for each of the table's metrics, on the scale of our scores.
  """

  name: str
  label: str
  config: ConfigDict
  published: Sequence[float]


@dataclasses.dataclass(frozen=True)
class Table:
  title: str
  metrics: Sequence[str]
  rows: Sequence[Row]
