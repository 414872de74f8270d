#!/usr/bin/env bash
# Installs llama-server and converts a small chat model for it, under .venv/llama (or $VULEVAL_LLAMA).
set -euo pipefail
cd "$(dirname "$0")/../.."

folder=${VULEVAL_LLAMA:-$PWD/.venv/llama}
model=HuggingFaceTB/SmolLM2-135M-Instruct
# This build ships the converter as well as the server; 9222 does not.
build='llama.cpp=8646=cpu*'

if [ "$(cat "$folder/installed" 2>/dev/null)" != "$build" ] || [ ! -x "$folder/env/bin/llama-server" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "llama-server comes from conda-forge. Install micromamba, put it on PATH and run this again." >&2
        exit 1
    fi
    echo "Installing llama-server into $folder" >&2
    rm -rf "$folder/env"
    micromamba create --quiet --yes --prefix "$folder/env" --override-channels --channel conda-forge "$build" >&2
    echo "$build" >"$folder/installed"
fi

if [ ! -s "$folder/model.gguf" ]; then
    echo "Converting $model" >&2
    weights=$(python -c '
import sys
from vuleval.methods.pretrained import locate
from vuleval.core.progress import Progress
print(locate(sys.argv[1], "main", Progress()).folder)' "$model")
    python "$folder/env/bin/convert_hf_to_gguf.py" "$weights" --outtype q8_0 --outfile "$folder/partial.gguf" \
        >"$folder/convert.log" 2>&1 || { tail -n 5 "$folder/convert.log" >&2 && exit 1; }
    mv "$folder/partial.gguf" "$folder/model.gguf"
fi
