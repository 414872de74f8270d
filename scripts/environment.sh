# Sourced by demo.sh and test.sh from the top of the checkout: sets up .venv and system programs.

# Installs Debian packages where that is permitted, and otherwise says how to.
install_packages() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo -n)
    if command -v apt-get >/dev/null && ${sudo[@]+"${sudo[@]}"} true 2>/dev/null; then
        echo "Installing: $*" >&2
        ${sudo[@]+"${sudo[@]}"} apt-get update -qq &&
            ${sudo[@]+"${sudo[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null &&
            return
    fi
    if command -v brew >/dev/null; then
        echo "Missing programs. Install them with: brew install $*" >&2
    else
        echo "Missing programs. Install them with: sudo apt-get install $*" >&2
    fi
    return 1
}

# Each argument is PROGRAM, or PROGRAM:PACKAGE where the names differ.
need_programs() {
    local missing=() item
    for item in "$@"; do
        command -v "${item%%:*}" >/dev/null || missing+=("${item##*:}")
    done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

find_python() {
    local name
    for name in ${PYTHON:-} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "vuleval needs Python 3.11 or later. Install it, or name it with PYTHON=/path/to/python." >&2
    return 1
}

make_venv() {
    .venv/bin/python -m pip --version >/dev/null 2>&1 && return
    local python
    python=$(find_python)
    # Debian and Ubuntu ship this part of Python apart.
    "$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    "$python" -m venv --clear .venv
}

# install_into_venv NAME PIP-ARGUMENTS...: does nothing if NAME is installed and the requirements are unchanged.
install_into_venv() {
    local stamp=".venv/installed-$1" wanted
    shift
    wanted="$PWD $* $(cat pyproject.toml scripts/constraints.txt | cksum)"
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing into .venv: $*" >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"
    echo "$wanted" >"$stamp"
}
