"""Runs parts of a benchmark apart, so that memory, threads and caches start clean."""

import concurrent.futures
import contextlib
import multiprocessing
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def worker() -> Iterator[Callable[..., Any]]:
  """A way to call functions, with their arguments, in one new process."""
  context = multiprocessing.get_context("spawn")
  with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
    yield lambda *call: pool.submit(*call).result()
