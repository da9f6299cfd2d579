"""One mesh axis over the local devices, along which batches are split."""

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec


def local_mesh() -> Mesh:
  # Explicit axes, the default, would need sharding code inside the models.
  return Mesh(jax.local_devices(), ("data",), axis_types=(AxisType.Auto,))


def by_row(mesh: Mesh) -> NamedSharding:
  return NamedSharding(mesh, PartitionSpec("data"))


def replicated(mesh: Mesh) -> NamedSharding:
  return NamedSharding(mesh, PartitionSpec())
