"""Reads and writes the text files that users exchange with us."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from mmsum_jax.errors import UserError


def read_lines(path: str | Path) -> list[str]:
  """The lines of a UTF-8 file, or of standard input for "-", without their ends."""
  remedy = "Save it as UTF-8."
  try:
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
  except OSError as error:
    raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
  lines = []
  # Unlike str.splitlines, this does not cut at U+2028 or a form feed.
  for number, line in enumerate(content.splitlines(), 1):
    try:
      lines.append(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
      raise UserError(f"{path}, line {number}: not UTF-8 text. {remedy}") from None
    if b"\0" in line:
      raise UserError(f"{path}, line {number}: holds a NUL byte. {remedy}")
  return lines


def write_text(path: Path, text: str) -> None:
  """Replaces the file in one step, so that no reader sees half of it."""
  path.parent.mkdir(parents=True, exist_ok=True)
  partial = path.with_name(f".{path.name}.{os.getpid()}")
  partial.write_text(text, encoding="utf-8", newline="\n")
  partial.replace(path)


def write_lines(path: Path, texts: Iterable[str]) -> None:
  """Writes one line for each text; a line break inside a text becomes a space."""
  write_text(path, "".join(" ".join(text.splitlines()) + "\n" for text in texts))
