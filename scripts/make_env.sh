#!/bin/sh
# Create or update a virtual environment and install this project, with uv if present, else venv and pip.
# Usage: make_env.sh DIRECTORY INSTALL_ARGUMENT...     PYTHON selects the interpreter.
set -eu

directory=$1
shift

exit_with_error() {
  printf 'Error: %s\n' "$1" >&2
  exit 3
}

is_supported() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; }

find_python() {
  if [ -n "${PYTHON:-}" ]; then
    is_supported "$PYTHON" || exit_with_error "PYTHON=$PYTHON is not Python 3.15 or later."
    set -- "$PYTHON"
  else
    set -- python3 python3.15 python
  fi
  for python; do
    if is_supported "$python" && { [ -n "$uv" ] || "$python" -c 'import ensurepip' 2>/dev/null; }; then
      command -v "$python" && return
    fi
  done
  if [ -n "$uv" ]; then
    "$uv" python find --no-project 3.15 2>/dev/null && return
    "$uv" python install --quiet --no-bin 3.15 >&2 && "$uv" python find --no-project 3.15 && return
  fi
  exit_with_error "Cannot create an environment in $directory: Python 3.15 with its venv module was not found.
Install uv (https://docs.astral.sh/uv/), which downloads it, or run
\`conda create -n py315 -c conda-forge python=3.15\`. PYTHON=/path/to/python selects an interpreter."
}

uv=$(command -v uv || true)
if ! is_supported "$directory/bin/python"; then
  python=$(find_python) # first, so that a failure leaves the existing environment intact
  if [ -f "$directory/pyvenv.cfg" ]; then
    # The interpreter is missing or too old, and another version cannot use its packages or scripts.
    rm -rf "${directory:?}/bin" "$directory"/lib/python3*
  fi
  if [ -n "$uv" ]; then
    "$uv" venv --quiet --no-project --allow-existing --python "$python" "$directory"
  else
    "$python" -m venv "$directory"
  fi || exit_with_error "Cannot create an environment in $directory; the cause is above."
fi

if [ -n "$uv" ]; then
  set -- "$uv" pip install --python "$directory/bin/python" --compile-bytecode --reinstall-package cutlt-ncu "$@"
else
  [ -e "$directory/bin/pip3" ] || "$directory/bin/python" -m ensurepip >/dev/null
  set -- "$directory/bin/python" -m pip install --disable-pip-version-check --compile "$@"
fi
"$@" --quiet >&2 || exit_with_error "Package installation failed; the cause is above. Fix it and run this again."
