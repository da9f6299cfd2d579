"""Table 6 of the MFN paper: a forget gate on the decoder, and more layers."""

from mmsum_jax.configs.tables import base, mfn

_ROWS = (
  ("mfn_rnn", "RNN", (41.1, 58.2)),
  ("mfn_rnn-ffg_on_hfd", "RNN + FFG on HFD", (40.5, 57.4)),
  ("mfn_rnn-deeper", "RNN, 1.5 times the layers", (41.0, 58.2)),
  ("mfn_trm", "Trm", (41.3, 57.4)),
  ("mfn_trm-ffg_on_hfd", "Trm + FFG on HFD", (41.0, 57.1)),
  ("mfn_trm-deeper", "Trm, 1.5 times the layers", (41.0, 57.4)),
)  # fmt: skip


def get_table(size: str = "") -> base.Table:
  return mfn.table("Table 6", ("bleu4", "rougeL"), size, _ROWS)
