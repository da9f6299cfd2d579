"""Makes a config's model, and the reader that feeds it."""

import dataclasses
import importlib
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from mmsum_jax.config import streams_read
from mmsum_jax.data.collate import Reader, Tokenized
from mmsum_jax.data.schema import Example
from mmsum_jax.data.tokenizers import Tokenizer
from mmsum_jax.errors import UserError
from mmsum_jax.models.summarizer import Summarizer


def _part(config: ConfigDict, slot: str, package: str, **known: Any) -> Any:
  """Builds the class that `part` names. It also gets the `known` fields that it has."""
  settings = config.model[slot].to_dict()
  name = settings.pop("part")
  module, _, class_name = name.rpartition(".")
  try:
    part = getattr(
      importlib.import_module(f"mmsum_jax.models.{package}.{module}"), class_name
    )
    fields = {field.name for field in dataclasses.fields(part)}
    built = part(**{key: known[key] for key in fields & known.keys()}, **settings)
  except (ImportError, AttributeError, TypeError) as error:
    raise UserError(f"model.{slot} cannot be built as {name}: {error}") from None
  if "heads" in settings and built.width % built.heads:
    raise UserError(
      f"model.{slot}.width must be a multiple of its heads, {built.heads}."
    )
  return built


def _limits(config: ConfigDict) -> dict[str, int]:
  streams = (*streams_read(config), "summary")
  return {name: config.data[f"max_{name}_length"] for name in streams}


def model(config: ConfigDict, vocab_size: int) -> Summarizer:
  limits, streams = _limits(config), streams_read(config)
  encoders = {
    name: _part(config, name, "encoders", max_length=limits[name]) for name in streams
  }
  fusion = None
  if "fusion" in config.model:
    fusion = _part(config, "fusion", "fusions")
    streams = fusion.outputs
  if not streams:
    raise UserError("The decoder would read nothing; fuse the text, the video or both.")
  decoder = _part(
    config,
    "decoder",
    "decoders",
    streams=streams,
    max_length=limits["summary"] + 1,
    embedding_width=config.model.embedding_width,
  )
  if config.model.decoder.get("copies") and "text" not in streams:
    raise UserError("model.decoder.copies needs a decoder that reads the text.")
  if config.model.decoder.get("context_gate") and len(streams) < 2:
    raise UserError(
      "model.decoder.context_gate needs a decoder that reads two streams."
    )
  if config.model.tie_output and decoder.output_width != config.model.embedding_width:
    raise UserError(
      f"model.tie_output needs model.embedding_width={decoder.output_width}, the width "
      "of the decoder's output."
    )
  precision = config.precision
  if precision == "auto":
    precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"
  return Summarizer(
    encoders,
    fusion,
    decoder,
    vocab_size,
    config.model.embedding_width,
    config.model.share_embeddings,
    config.model.tie_output,
    jnp.dtype(precision),
  )


def reader(config: ConfigDict, tokenizer: Tokenizer, feature_width: int) -> Reader:
  copies = config.model.decoder.get("copies", False)
  return Reader(tokenizer, _limits(config), feature_width, copies)


def initial_params(summarizer: Summarizer, reader: Reader, key: jax.Array) -> Any:
  filler = Tokenized([Example("", "")], reader, None).collate(
    [[]], [8] * len(reader.limits)
  )
  return summarizer.init(key, filler, train=False)["params"]
