# Sourced by the other scripts: makes a virtual environment, and installs into it.
#
#   MMSUM_VENV    where it lives (default: .venv in the checkout)
#   MMSUM_EXTRAS  extras to install as well, such as cuda, tpu or meteor,bertscore
#   PYTHON        the interpreter that makes it (default: python3.12, 3.11 or python3)
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${MMSUM_VENV:-$root/.venv}

find_python() {
  local candidate
  for candidate in ${PYTHON:-python3.12 python3.11 python3}; do
    if "$candidate" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "Error: found no Python 3.11 or later with venv (on Debian: apt install python3-venv)." \
    "Install one, or name it with PYTHON=..." >&2
  return 1
}

# install_project [EXTRAS]: does nothing if these dependencies are already installed.
install_project() {
  local extras=${1:-} python stamp
  extras+=${MMSUM_EXTRAS:+${extras:+,}$MMSUM_EXTRAS}
  stamp=$venv/installed-$(cat "$root/requirements.txt" "$root/pyproject.toml" - <<<"$root $extras" | cksum | cut -d' ' -f1)
  if [ -e "$stamp" ]; then
    return
  fi
  echo "Installing mmsum-jax into $venv; this happens once." >&2
  if [ ! -x "$venv/bin/pip" ]; then
    python=$(find_python)
    "$python" -m venv "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --editable "$root${extras:+[$extras]}" >&2
  touch "$stamp"
}
