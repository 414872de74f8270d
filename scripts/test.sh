#!/usr/bin/env bash
# Sets up all that the tests need, and runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

# Without a program its tests are skipped, except in CI, where they fail.
need_programs bwrap:bubblewrap cflow cppcheck flawfinder ctags:universal-ctags gcc g++ chromium chromedriver:chromium-driver || [ -z "${CI:-}" ]
kpsewhich booktabs.sty >/dev/null 2>&1 || install_packages --no-install-recommends texlive-latex-recommended || [ -z "${CI:-}" ]
make_venv
install_into_venv test -c scripts/constraints.txt -e ".[torch,graph,openai,cluster,dev]"
export PATH="$PWD/.venv/bin:$PATH"
for tool in scripts/tools/*.sh; do
    [ ! -e "$tool" ] || bash "$tool" || [ -z "${CI:-}" ]
done
exec .venv/bin/python -m pytest -q -n auto --maxprocesses 4 "$@"
