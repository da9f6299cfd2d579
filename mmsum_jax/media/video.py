"""The frames of a video that are on screen at given times, the right way up."""

import contextlib
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
from av.container import InputContainer
from PIL import Image

from mmsum_jax.media import container as containers
from mmsum_jax.media.files import MediaError

# Timestamps are rounded, in Matroska to a millisecond.
_ROUNDING = 1e-3


def _upright(frame: av.VideoFrame, width: int, height: int) -> Image.Image:
  """Scales the stored frame to this size, then turns and mirrors it for display."""
  pixels = frame.to_ndarray(
    width=width, height=height, format="rgb24", interpolation="AREA"
  )
  if frame.rotation:
    a, b, _, c, d = struct.unpack_from("5i", bytes(frame.side_data["DISPLAYMATRIX"]))
    if abs(b) > abs(a):
      pixels, a, d = pixels.swapaxes(0, 1), c, b
    pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
  return Image.fromarray(pixels)


def _shown_until(
  container: InputContainer, stream: av.VideoStream, frames: Iterable[av.VideoFrame]
) -> Iterator[tuple[av.VideoFrame, float]]:
  """Each frame, with the time at which it leaves the screen."""
  origin = containers.origin(container)
  period = 1 / float(stream.guessed_rate or 25)
  shown, time = None, -period
  for frame in frames:
    time = time + period if frame.time is None else frame.time - origin
    if shown is not None:
      yield shown, time - _ROUNDING
    shown = frame
  if shown is not None:
    lasts = float(shown.duration * (shown.time_base or 0)) or period
    yield shown, time + lasts - _ROUNDING


def _no_frames(path: Path) -> MediaError:
  return MediaError(f"{path}: its video has no frames. Replace it, or leave it out.")


def clips(path: Path, rate: float, side: int) -> Iterator[tuple[float, Image.Image]]:
  """The time of the middle of each clip, and its frame as a square."""
  with containers.opened(path) as container:
    if (stream := containers.picture_stream(container)) is None:
      return
    count, frame, until = 0, None, 0.0
    decoded = containers.watched(container, stream)
    length = container.duration / av.time_base if container.duration else math.inf
    for frame, until in _shown_until(container, stream, decoded):
      # One damaged timestamp would otherwise stretch a frame over days of clips.
      if until - count / rate > length + 60:
        raise MediaError(f"{path}: its timestamps are damaged. Convert it again.")
      while (time := (count + 0.5) / rate) < until:
        yield round(time, 3), _upright(frame, side, side)
        count += 1
    if frame is None:
      raise _no_frames(path)
    if not count:  # Shorter than half a clip.
      yield round(max(until, 0), 3), _upright(frame, side, side)


def _frame_at(path: Path, time: float) -> tuple[av.VideoFrame, float] | None:
  """The frame with its width over its height, or None if there is no video."""
  # Without an index a seek can fail or land too late; the last try does not seek.
  for start in [t for t in (time, time - 2, time - 20) if t > 0] + [0]:
    with containers.opened(path) as container:
      if (stream := containers.picture_stream(container)) is None:
        return None
      origin, frame = containers.origin(container), None
      if start:
        with contextlib.suppress(av.FFmpegError):
          container.seek(int((origin + start) * av.time_base))
      decoded = containers.frames(container, stream)
      for frame, until in _shown_until(container, stream, decoded):  # noqa: B007
        if until > time:
          break
      if frame and (not start or (frame.time or 0) - origin <= time + _ROUNDING):
        return frame, frame.width / frame.height * float(
          stream.sample_aspect_ratio or 1
        )
  raise _no_frames(path)


def stills(path: Path, times: Sequence[float], height: int) -> Iterator[Image.Image]:
  """The frame at each time, in its true proportions; none for audio."""
  for time in times:
    if not (found := _frame_at(path, time)):
      return
    frame, aspect = found
    if frame.rotation % 180:
      yield _upright(frame, height, max(1, round(height / aspect)))
    else:
      yield _upright(frame, max(1, round(height * aspect)), height)
