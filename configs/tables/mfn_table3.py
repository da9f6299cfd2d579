"""Table 3 of the MFN paper: with transcripts from speech recognition."""

from mmsum_jax.configs.tables import base, mfn

_ROWS = (
  ("s2s-asr", "S2S", (46.7, 35.1, 28.7, 24.2, 48.1, 28.2, 43.4, 21.4, 1.319)),
  ("ft-asr", "FT", (49.8, 38.4, 32.0, 27.6, 51.1, 31.0, 45.8, 22.8, 1.551)),
  ("ha_rnn-asr", "HA (RNN)", (51.7, 40.8, 34.5, 30.1, 53.9, 34.2, 48.7, 24.6, 1.729)),
  ("ha_trm-asr", "HA (Trm)", (53.1, 42.5, 36.4, 32.1, 55.1, 36.0, 50.1, 25.5, 1.918)),
  ("mfn_rnn-asr", "MFN (RNN)", (57.0, 48.2, 42.5, 38.4, 60.0, 43.6, 56.1, 28.5, 2.447)),
  ("mfn_trm-asr", "MFN (Trm)", (57.8, 48.2, 42.8, 39.0, 59.3, 42.1, 55.0, 28.2, 2.346)),
)  # fmt: skip


def get_table(size: str = "") -> base.Table:
  return mfn.table("Table 3", mfn.ALL_METRICS, size, _ROWS)
