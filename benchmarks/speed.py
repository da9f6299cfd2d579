"""Times training and search beside peers: python -m benchmarks.speed [--rows=...]."""

import os
import re
import statistics
import time
import timeit
from collections.abc import Sequence
from typing import Any, NamedTuple

from absl import app, flags

from benchmarks.processes import peak_bytes, worker

_ROWS = flags.DEFINE_list("rows", [], "Such as mfn_trm/train/16. Default: all.")
_PEERS = flags.DEFINE_list("peers", ["eager", "compiled", "ctranslate2"], "Or none.")
_VOCAB = flags.DEFINE_integer("vocab_size", 0, "Default: 78,123, or 16,384 on a CPU.")
_REPEATS = flags.DEFINE_integer("repeats", 5, "Timed runs; the median counts.", 1)
_TUNED = flags.DEFINE_bool("tuned", True, "Give us the command's allocator settings.")

# Each is system[:size]/workload/batch size.
_CPU_ROWS = [
  "ft/train/8", "ft/search/1", "ft/search/16", "mfn_trm/train/8", "mfn_trm/search/1",
  "mfn_trm/search/16", "mfn_rnn/train/4", "mfn_rnn/search/16", "bart/train/8",
  "bart/search/1", "bart/search/16", "unig/train/8", "cfsum/train/8",
  "mfn_trm:fast/input-how2/256",
]  # fmt: skip
_ACCELERATOR_ROWS = [
  "mfn_trm/train-how2/16", "mfn_trm/train/16", "mfn_trm:fast/train-how2/256",
  "mfn_trm/train/128", "mfn_rnn/train-how2/4", "mfn_rnn:fast/train-how2/256",
  "unig/train/8", "unig/train/256", "cfsum/train/256", "mfn_trm/search/1",
  "mfn_trm/search/512", "ft/train/128", "bart/train/128", "bart/search/512",
  "mfn_trm:fast/input-how2/256",
]  # fmt: skip
_PEER_SIZES = {"ft": "ft", "mfn_trm": "ft", "bart": "base", "mfn_bart": "base"}


class Facts(NamedTuple):
  """Of a `Work`."""

  examples: int
  flops: int | None = None
  padding: float | None = None
  vocab_size: int = 0


_work: Any = None  # Of this process, if it is a worker.


def _seconds() -> float:
  start = time.perf_counter()
  _work.run()
  return time.perf_counter() - start


def _peak_bytes() -> int:
  import jax

  return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", peak_bytes())


def _hardware() -> tuple[str, bool, float]:
  """Its name, whether it is a CPU, and the FLOP/s of one large product on it."""
  import jax

  on_cpu = jax.default_backend() == "cpu"
  side = 2048 if on_cpu else 8192
  x = jax.numpy.ones((side, side), "float32" if on_cpu else "bfloat16")
  seconds = min(timeit.repeat(lambda: (x @ x).block_until_ready(), number=1, repeat=20))
  name = f"{jax.device_count()} x {jax.devices()[0].device_kind}, jax {jax.__version__}"
  return name, on_cpu, 2 * side**3 / seconds * jax.device_count()


def _set_up_ours(system: str, workload: str, batch_size: int, vocab_size: int) -> Facts:
  import jax

  from benchmarks import workloads

  global _work
  jax.config.update("jax_enable_compilation_cache", False)
  name, _, size = system.partition(":")
  built = workloads.System(name, size, batch_size, vocab_size)
  _work = workloads.WORKLOADS[workload](built)
  return Facts(_work.examples, _work.flops, _work.padding, built.vocab_size)


def _set_up_peer(name: str, *task: Any) -> Facts | None:
  from benchmarks import peer

  global _work
  peer.transformers.logging.disable_progress_bar()
  _work = peer.PEERS[name](*task)  # type: ignore[operator]
  return _work and Facts(_work.examples)


def _row(row: str, peers: list[str], vocab_size: int, peak: float) -> list[str]:
  system, workload, batch = row.split("/")
  has_peers = system in _PEER_SIZES and workload in ("train", "search")
  times: list[float] = []
  beside = dict.fromkeys(peers, "")
  with worker(tuned=_TUNED.value) as ours:
    facts = ours(_set_up_ours, system, workload, int(batch), vocab_size)
    first = ours(_seconds)
    for name in peers if has_peers else ():
      task = workload, _PEER_SIZES[system], int(batch), facts.vocab_size
      with worker() as theirs:
        if not (other := theirs(_set_up_peer, name, *task)):
          continue
        theirs(_seconds)
        # They take turns, so that a machine whose speed drifts slows both alike.
        turns = [(ours(_seconds), theirs(_seconds)) for _ in range(_REPEATS.value)]
      times += [own for own, _ in turns]
      own, its = map(statistics.median, zip(*turns, strict=True))
      speed = other.examples / its
      beside[name] = f"{speed:,.1f} ({facts.examples / own / speed:.2f})"
    typical = statistics.median(
      times or [ours(_seconds) for _ in range(_REPEATS.value)]
    )
    memory = ours(_peak_bytes)
  computes = facts.flops and not workload.startswith("input")
  return [
    row,
    f"{facts.examples / typical:,.1f}",
    *beside.values(),
    f"{facts.flops / facts.examples / 1e9:.0f}" if facts.flops else "",
    f"{facts.flops / typical / peak:.0%}" if computes else "",
    "" if facts.padding is None else f"{facts.padding:.0%}",
    f"{memory / 1e9:.1f}",
    f"{max(first - typical, 0):.0f}",
  ]


def main(_: Sequence[str]) -> None:
  for row in _ROWS.value:
    if not re.fullmatch(r"[\w:]+/(train|train-how2|input-how2|search)/[1-9]\d*", row):
      raise app.UsageError(f"{row} is not SYSTEM[:SIZE]/WORKLOAD/BATCH.")
  peers = [name for name in _PEERS.value if name != "none"]
  if not set(peers) <= set(_PEERS.default):
    raise app.UsageError(f"--peers takes {', '.join(_PEERS.default)} or none.")
  os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Peers need room.
  with worker() as call:
    hardware, on_cpu, peak = call(_hardware)
  vocab_size = _VOCAB.value or (16_384 if on_cpu else 78_123)
  print(f"{hardware}, peak {peak / 1e9:,.0f} GFLOP/s. Examples a second (our ratio).\n")
  header = ["Row", "Ours", *peers, "GFLOP each", "Of peak", "Padding", "Peak GB"]
  print(f"| {' | '.join(header)} | Compile s |\n|---{'|--:' * len(header)}|")
  for row in _ROWS.value or (_CPU_ROWS if on_cpu else _ACCELERATOR_ROWS):
    print(f"| {' | '.join(_row(row, peers, vocab_size, peak))} |", flush=True)


if __name__ == "__main__":
  app.run(main)
