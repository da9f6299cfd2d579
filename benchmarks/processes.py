"""Processes for benchmarks, in which memory, threads and caches start clean."""

import concurrent.futures
import contextlib
import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def worker() -> Iterator[Callable[..., Any]]:
  """A way to call functions, with their arguments, in one new process."""
  context = multiprocessing.get_context("spawn")
  with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
    yield lambda *call: pool.submit(*call).result()


def peak_bytes() -> int:
  """Of this process, with the pages of mapped files."""
  unit = 1 if sys.platform == "darwin" else 1024
  return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
