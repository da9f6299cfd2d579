"""The `mmsum` command. Results go to standard output, all else to standard error."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mmsum_jax import flags, runtime
from mmsum_jax.errors import UserError


def main(arguments: Sequence[str]) -> int:
  """Runs one command, and returns its exit status."""
  if not arguments or {"-h", "--help"} & set(arguments):
    print(flags.usage())
    return 0
  try:
    values, overrides = flags.parse(arguments)
    if not (Path(__file__).parent / "configs").is_dir():
      raise UserError(
        "This clone has no symbolic links; clone with -c core.symlinks=true."
      )
    from mmsum_jax import console, modes

    console.show_logs()
    getattr(modes, values.mode + "_mode")(values, overrides)
  except (UserError, OSError) as error:
    print(f"Error: {error}", file=sys.stderr)
    return 1
  except KeyboardInterrupt:
    print(
      "Stopped. The same command goes on from what was last saved.", file=sys.stderr
    )
    return 130
  return 0


def run() -> None:
  runtime.configure()
  sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
  sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
  run()
