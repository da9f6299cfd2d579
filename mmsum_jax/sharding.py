"""Sets up the devices: one mesh axis, along which batches are split."""

import os
from pathlib import Path

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec


def local_mesh() -> Mesh:
  # Explicit axes, the default, would need sharding code inside the models.
  return Mesh(jax.local_devices(), ("data",), axis_types=(AxisType.Auto,))


def by_row(mesh: Mesh) -> NamedSharding:
  return NamedSharding(mesh, PartitionSpec("data"))


def replicated(mesh: Mesh) -> NamedSharding:
  return NamedSharding(mesh, PartitionSpec())


def cache_compilations() -> None:
  """Keeps compiled programs between runs, unless the user has chosen a place."""
  if jax.config.values["jax_compilation_cache_dir"] is None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    jax.config.update("jax_compilation_cache_dir", str(cache / "mmsum_jax" / "xla"))
  jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
