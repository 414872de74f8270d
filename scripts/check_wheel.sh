#!/usr/bin/env bash
# Builds the wheel, and uses it as a newcomer would: in an empty folder, with no checkout and no extra.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$(find_python)" -m venv "$scratch/venv"
pip=("$scratch/venv/bin/python" -m pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel --no-deps --wheel-dir "$scratch" .
"${pip[@]}" install --no-compile "$scratch"/vuleval-*.whl

mkdir "$scratch/empty"
cd "$scratch/empty"
export PATH="$scratch/venv/bin:$PATH" XDG_CACHE_HOME="$scratch/cache"
unset PYTHONPATH
python -c 'import importlib.util, sys; sys.exit(bool(importlib.util.find_spec("torch")))'
vuleval --version
vuleval demo >/dev/null
test -s results/demo/report.html
vuleval sweep smoke >/dev/null
vuleval collect --dry-run --repo zlib | grep 'Repositories: 1\.'
vuleval methods codet5 | grep 'vuleval\[torch\]'

mkdir "$scratch/study"
cd "$scratch/study"
"${pip[@]}" install flawfinder
python "$checkout/scripts/check_tutorial.py" >/dev/null
grep -q '^Flawfinder &' table.tex
grep -q analyser results/default/report.html
