"""The settings that every system has. docs/configs.md explains each."""

from typing import Any, TypeVar

from ml_collections import ConfigDict

T = TypeVar("T")


def by_size(size: str, paper: T, small: T, tiny: T) -> T:
  """Picks the value for the paper's size (""), "small" or "tiny"."""
  values = {"": paper, "small": small, "tiny": tiny}
  if size not in values:
    raise ValueError(
      f"there is no size {size!r}; use small, tiny or none (the paper's)."
    )
  return values[size]


def system(size: str, **model: Any) -> ConfigDict:
  """A locked config for that model, with MFN's recipe at the paper's size."""
  longest_summary = by_size(size, 200, 128, 32)
  settings = {
    "seed": 0,
    "precision": "auto",
    "model": model,
    "data": {
      "corpus": "",
      "transcripts": "human",
      "missing_visual": "error",
      "tokenizer": "pieces",
      "vocab_size": by_size(size, 0, 4096, 512),
      "min_word_examples": 1,
      "max_text_length": by_size(size, 800, 256, 64),
      "max_visual_length": by_size(size, 1024, 256, 32),
      "max_summary_length": longest_summary,
      "buckets": by_size(size, 6, 3, 1),
    },
    "train": {
      "epochs": by_size(size, 50, 14, 2),
      "steps": 0,
      "batch_size": by_size(size, 16, 32, 16),
      "learning_rate": by_size(size, 1.5e-4, 2e-3, 5e-3),
      "warmup_steps": by_size(size, 0, 50, 0),
      "weight_decay": by_size(size, 0.0, 0.2, 0.0),
      "average_weights": by_size(size, False, True, False),
      "beta1": 0.9,
      "beta2": 0.98,
      "clip_norm": by_size(size, 0.1, 1.0, 1.0),
      "log_every": by_size(size, 100, 50, 10),
      "checkpoint_every": 1000,
      "validate_every": 0,
    },
    "decode": {
      "beam_size": by_size(size, 6, 1, 2),
      "length_penalty": 1.0,
      "min_length": 1,
      "max_length": longest_summary,
      "batch_size": by_size(size, 64, 32, 16),
    },
  }
  return ConfigDict(settings).lock()
