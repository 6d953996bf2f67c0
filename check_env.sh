#!/bin/sh
# Reports which commands work on this host, and how to fix the others. Read-only; needs no installed package.
# Usage: ./check_env.sh [--format markdown|json]
set -eu

case "$*" in
  "" | --format[\ =]markdown) format=markdown ;;
  --format[\ =]json) format=json ;;
  -h | --help) sed -n '2,3s/^# //p' "$0" && exit ;;
  *) echo "Error: Usage: ./check_env.sh [--format markdown|json]" >&2 && exit 2 ;;
esac

checkout=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)

# The checks of `cutlt-ncu doctor` use only the standard library. An installed environment has priority,
# so that its packages are reported.
for python in \
  "${XDG_DATA_HOME:-$HOME/.local/share}/cutlt-ncu/venv/bin/python" "$checkout/.venv/bin/python" \
  "${PYTHON:-python3}" python3.15 python "$(uv python find --no-project --no-python-downloads 3.15 2>/dev/null)"; do
  if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; then
    exec "$python" -I -B -X utf8 -c '
import sys
sys.path.insert(0, sys.argv[1])
from cutlt_ncu.api.doctor import check_host
from cutlt_ncu.render import doctor, formats
print(formats.render_result(doctor, check_host(), sys.argv[2]), end="")' "$checkout" "$format"
  fi
done

{
  echo "Error: cutlt-ncu needs Python 3.15 or later, and none is on PATH."
  echo "Install it (conda create -n py315 -c conda-forge python=3.15), or install uv, with which ./install.sh downloads it."
  echo "Then run this script again for the remaining checks."
  echo "GPU and driver: $(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null || echo 'not found')"
  echo "ncu: $(command -v ncu || echo 'not on PATH')"
} >&2
exit 3
