"""What an example is on the host, before tokenising and padding."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

SPLITS = ("train", "validation", "test")


@dataclasses.dataclass(frozen=True, slots=True)
class Row:
  """An example as a raw corpus gives it, with its features still on disk."""

  id: str | int
  text: str
  summary: str
  visual: Path | None


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
  """`visual` is float16 [clips, width]; `media` numbers the file that it came from."""

  id: str | int
  text: str
  summary: str = ""
  visual: np.ndarray | None = None
  media: int | None = None


class Examples(Protocol):
  """Random access to examples, which may be loaded only when asked for."""

  def __len__(self) -> int: ...

  def __getitem__(self, index: int, /) -> Example: ...


def each(examples: Examples) -> Iterator[Example]:
  return (examples[index] for index in range(len(examples)))
