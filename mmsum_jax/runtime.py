"""Settings for the whole process, which a command makes before it runs a model."""

import ctypes
import os
import platform
from pathlib import Path

import jax

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def configure() -> None:
  _keep_freed_memory()
  _cache_compilations()


def _keep_freed_memory() -> None:
  """Each step frees large buffers and asks for them again.

  By default glibc hands them back to the kernel, and faulting them in anew takes a
  third of a step on a CPU.
  """
  if platform.libc_ver()[0] == "glibc":
    for option, value in (_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1):
      ctypes.CDLL(None).mallopt(option, value)


def _cache_compilations() -> None:
  """Keeps compiled programs between runs, where the user has not chosen a place."""
  if jax.config.values["jax_compilation_cache_dir"] is None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    jax.config.update("jax_compilation_cache_dir", str(cache / "mmsum_jax" / "xla"))
  jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
