#!/usr/bin/env bash
# Sets up .venv and runs a whole study on the embedded synthetic projects.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

make_venv
install_into_venv base -e .
.venv/bin/vuleval demo
echo "To use vuleval from this shell: source .venv/bin/activate" >&2
