"""Times training and search beside a peer: python -m benchmarks.speed [--rows=...]."""

import functools
import importlib.util
import statistics
import time
from collections.abc import Sequence

import jax
from absl import app, flags

from benchmarks import workloads
from benchmarks.workloads import Work
from mmsum_jax import console

_ROWS = flags.DEFINE_list(
  "rows", [], "Such as mfn_trm/train/16. Default: all for this hardware."
)
_SIZE = flags.DEFINE_string(
  "size", "", "The configs' size; the peer runs only at the paper's."
)
_VOCAB = flags.DEFINE_integer("vocab_size", 0, "Default: 78,123, or 16,384 on a CPU.")
_REPEATS = flags.DEFINE_integer(
  "repeats", 3, "Timed runs after the first; the median counts."
)
_BASELINES = "ft", "mt", "ha_trm", "s2s", "pg", "video_rnn", "ha_rnn"


def default_rows(on_cpu: bool) -> list[str]:
  """Each is system/workload/batch size."""
  if on_cpu:
    each = ["train/8", "search/1", "search/16"]
    trm, rnn = ["train-how2/8"], ["train-how2/4"]
  else:
    each = ["train/128", "search/1", "search/512"]
    trm = ["train/16", "train-how2/16", "train-how2/128"]
    rnn = ["train-how2/4", "train-how2/128"]
  systems = {"mfn_trm": each + trm, "mfn_rnn": each + rnn} | dict.fromkeys(
    _BASELINES, each
  )
  return [f"{system}/{row}" for system, rows in systems.items() for row in rows]


def examples_per_second(work: Work) -> float:
  seconds = []
  for _ in range(1 + _REPEATS.value):
    start = time.perf_counter()
    work.run()
    seconds.append(time.perf_counter() - start)
  return work.examples / statistics.median(seconds[1:])  # The first run compiles.


@functools.cache
def peer_speed(workload: str, batch_size: int, vocab_size: int) -> float | None:
  installed = all(map(importlib.util.find_spec, ("torch", "transformers")))
  if not installed or _SIZE.value or workload == "train-how2":
    return None
  from benchmarks import peer

  return examples_per_second(peer.work(workload, batch_size, vocab_size))


def main(_: Sequence[str]) -> None:
  console.show_logs()
  on_cpu = jax.default_backend() == "cpu"
  vocab_size = _VOCAB.value or (16_384 if on_cpu else 78_123)
  devices = f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"
  print(
    f"{devices}, jax {jax.__version__}, vocabulary {vocab_size:,}; examples a second\n"
  )
  print("| Row | Ours | Peer | Ratio |\n|---|--:|--:|--:|")
  for row in _ROWS.value or default_rows(on_cpu):
    name, workload, batch_size = [*row.split("/"), "", ""][:3]
    if workload not in workloads.WORKLOADS or not batch_size.isdigit():
      raise app.UsageError(
        f"{row} is not SYSTEM/{'|'.join(workloads.WORKLOADS)}/BATCH."
      )
    system = workloads.System(name, _SIZE.value, int(batch_size), vocab_size)
    ours = examples_per_second(workloads.WORKLOADS[workload](system))
    del system
    theirs = peer_speed(workload, int(batch_size), vocab_size)
    beside = f"{theirs:,.1f} | {ours / theirs:.2f}" if theirs else " | "
    print(f"| {row} | {ours:,.1f} | {beside} |", flush=True)


if __name__ == "__main__":
  app.run(main)
