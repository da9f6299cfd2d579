"""Baselines with no parameters: the floors against which to read a score."""

from ml_collections import ConfigDict

from mmsum_jax.console import progress
from mmsum_jax.data.schema import Examples, each
from mmsum_jax.errors import UserError
from mmsum_jax.metrics.profiles import folded_words

_SIMILARITIES_AT_ONCE = 2**24


def lead(settings: ConfigDict, examples: Examples) -> list[str]:
  """The first words of each text."""
  return [
    " ".join(example.text.split()[: settings.words]) for example in each(examples)
  ]


def nearest(training: Examples, examples: Examples) -> list[str]:
  """The summary of the training text that is most like each text, by TF-IDF cosine."""
  from sklearn.feature_extraction.text import TfidfVectorizer  # Slow to import.

  vectorizer = TfidfVectorizer(
    analyzer=lambda text: folded_words(text).split(), sublinear_tf=True
  )
  try:
    known = vectorizer.fit_transform(
      example.text for example in each(training)
    ).T.tocsr()
  except ValueError:
    raise UserError("The training texts hold no words; use another baseline.") from None
  asked = vectorizer.transform(example.text for example in each(examples))
  rows = max(_SIMILARITIES_AT_ONCE // len(training), 1)
  summaries = []
  for start in progress(
    "Finding neighbours", range(0, len(examples), rows), unit=" batches"
  ):
    closest = (asked[start : start + rows] @ known).toarray().argmax(axis=1)
    summaries += [training[index].summary for index in closest]
  return summaries
