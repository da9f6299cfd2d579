"""Table 4 of the MFN paper: each fusion direction, with and without the forget gate."""

from mmsum_jax.configs.tables import base, mfn

_ROWS = (
  ("mfn_rnn-t2vf", "1a T2VF", (54.9, 44.8, 38.9, 34.7, 57.2, 38.9, 52.3, 26.5, 2.119)),
  (
    "mfn_rnn-t2vf_ffg",
    "2a T2VF+FFG",
    (57.3, 48.4, 42.8, 38.8, 61.0, 43.9, 56.4, 28.8, 2.442),
  ),
  ("mfn_rnn-v2tf", "3a V2TF", (57.0, 48.2, 42.9, 39.0, 59.9, 43.6, 56.0, 28.3, 2.416)),
  (
    "mfn_rnn-v2tf_ffg",
    "4a V2TF+FFG",
    (57.3, 48.5, 43.2, 39.3, 60.3, 44.2, 56.3, 28.5, 2.458),
  ),
  (
    "mfn_rnn-no_ffg",
    "5a no FFG",
    (57.1, 48.1, 42.7, 38.7, 60.1, 43.5, 56.0, 28.2, 2.426),
  ),
  ("mfn_rnn", "6a full", (59.1, 50.4, 45.1, 41.1, 62.3, 46.1, 58.2, 30.1, 2.69)),
  ("mfn_trm-t2vf", "1b T2VF", (58.7, 49.2, 43.6, 39.5, 60.6, 43.6, 56.3, 29.1, 2.538)),
  (
    "mfn_trm-t2vf_ffg",
    "2b T2VF+FFG",
    (59.3, 50.1, 44.6, 40.7, 61.2, 44.8, 57.1, 29.3, 2.63),
  ),
  ("mfn_trm-v2tf", "3b V2TF", (57.7, 47.7, 41.8, 37.9, 59.6, 41.8, 55.2, 28.4, 2.439)),
  (
    "mfn_trm-v2tf_ffg",
    "4b V2TF+FFG",
    (57.9, 48.1, 42.2, 38.1, 59.8, 42.1, 55.4, 28.5, 2.456),
  ),
  (
    "mfn_trm-no_ffg",
    "5b no FFG",
    (59.2, 49.7, 44.0, 39.8, 60.6, 43.7, 56.2, 29.0, 2.591),
  ),
  ("mfn_trm", "6b full", (60.0, 50.9, 45.3, 41.3, 61.6, 45.1, 57.4, 29.9, 2.671)),
)


def get_table(size: str = "") -> base.Table:
  return mfn.table("Table 4", mfn.ALL_METRICS, size, _ROWS)
