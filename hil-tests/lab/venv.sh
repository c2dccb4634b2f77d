#!/bin/bash
# Usage: venv.sh
# Prints the path of a Python environment with hil-tests/requirements.txt in it, making it first if need be.
set -euo pipefail
requirements=$(dirname "$(realpath "$0")")/../requirements.txt
cache=${TACTD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tactd}
venv=$cache/venv-$({ python3 --version && cat "$requirements"; } | sha256sum | cut -c -12)

mkdir -p "$cache"
exec 9>"$venv.lock" && flock 9
if [[ ! -f $venv/complete ]]; then
    python3 -m venv --clear "$venv" >&2
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
    touch "$venv/complete"
fi
echo "$venv"
