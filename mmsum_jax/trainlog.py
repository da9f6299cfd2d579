"""Records training in metrics.jsonl and for TensorBoard."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tensorboardX import SummaryWriter

from mmsum_jax.textfiles import write_lines


class TrainLog:
  """Continues after `step`: later rows came from work that a stop has undone."""

  def __init__(self, workdir: Path, step: int):
    path = workdir / "metrics.jsonl"
    rows = path.read_text().splitlines(keepends=True) if path.exists() else []
    whole = (row for row in rows if row.endswith("\n") and row.strip())
    write_lines(path, [row for row in whole if json.loads(row)["step"] <= step])
    self._file = path.open("a", buffering=1)
    self._board = SummaryWriter(
      str(workdir / "tensorboard"), purge_step=step + 1, flush_secs=10
    )

  def __enter__(self) -> Self:
    return self

  def __exit__(self, *_: object) -> None:
    self._file.close()
    self._board.close()

  def scalars(self, step: int, values: dict[str, float]) -> None:
    self._file.write(json.dumps({"step": step, **values}) + "\n")
    for name, value in values.items():
      self._board.add_scalar(name, value, step)

  def text(self, step: int, name: str, lines: Iterable[str]) -> None:
    # TensorBoard renders Markdown; an indented block stays plain text.
    self._board.add_text(
      name, "\n".join(f"    {' '.join(x.split())}" for x in lines), step
    )
