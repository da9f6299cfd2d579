"""Table 5 of the MFN paper: the RNN's ablations, with speech recognition."""

from mmsum_jax.configs.tables import base, mfn

_ROWS = (
  ("mfn_rnn-t2vf-asr", "1 T2VF", (30.1, 48.3)),
  ("mfn_rnn-t2vf_ffg-asr", "2 T2VF+FFG", (37.0, 54.7)),
  ("mfn_rnn-v2tf-asr", "3 V2TF", (35.3, 52.8)),
  ("mfn_rnn-v2tf_ffg-asr", "4 V2TF+FFG", (36.2, 53.4)),
  ("mfn_rnn-no_ffg-asr", "5 no FFG", (34.7, 52.5)),
  ("mfn_rnn-asr", "6 full", (38.4, 56.1)),
)  # fmt: skip


def get_table(size: str = "") -> base.Table:
  return mfn.table("Table 5", ("bleu4", "rougeL"), size, _ROWS)
