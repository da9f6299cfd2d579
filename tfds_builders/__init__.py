"""TFDS builders, one for each corpus. Import them as `mmsum_jax.tfds_builders`."""
