#!/usr/bin/env bash
# Installs semgrep in an environment of its own, as its pins clash with ours, and links the program into .venv/bin.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=1.189.0
# Semgrep admits several releases of these, which must match. Left to choose, pip 23 gives up.
matching=(opentelemetry-instrumentation-{logging,requests,threading}==0.66b2)
home="$PWD/.venv/semgrep"
# The environment's scripts name its folder, so a checkout that has moved needs a new one.
wanted="$version $home"

if [ "$(cat "$home/installed" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing semgrep $version into .venv/semgrep" >&2
    .venv/bin/python -m venv --clear "$home"
    "$home/bin/python" -m pip install --quiet --disable-pip-version-check "semgrep==$version" "${matching[@]}"
    echo "$wanted" >"$home/installed"
fi
ln -sfn ../semgrep/bin/semgrep .venv/bin/semgrep
