#!/usr/bin/env bash
# Installs what is missing, then runs mmsum with these arguments.
set -euo pipefail
# shellcheck source=launch/environment.sh
source "$(dirname "$0")/environment.sh"
install_project
exec "$venv/bin/python" -m mmsum_jax.main "$@"
