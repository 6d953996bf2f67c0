#!/bin/sh
# Installs the cutlt-ncu command and its agent skill. See docs/install.md.
set -eu

print_usage() {
  cat <<'TEXT'
Usage: ./install.sh [OPTION]...

Installs the cutlt-ncu command into an environment of its own, links it into ~/.local/bin, and
installs the agent skill. Run it again to upgrade.

  --claude, --codex, --cursor, --kimi, --gemini, --copilot, --opencode
                 Install the skill for these agents
  --all-agents   For all seven (the default)
  --project      Into the project in the current directory, not the home directory
  --target DIR   Into the skills directory DIR
  --cli-only     Install no skill
  --bench        Also install cuBLAS, for `cutlt-ncu bench`
  --mcp          Also install the MCP server's dependencies
  --analysis-only
                 Omit NVIDIA's compiler and CuPy: enough to read and compare profiles
  --full         Add them to an analysis-only installation
  --check        Run check_env.sh, which is read-only
  --uninstall    Remove the skills named, or all; the command is removed with the last skill
TEXT
}

exit_with_usage_error() {
  printf 'Error: %s\n' "$1" >&2
  exit 2
}

checkout=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
data_directory=${XDG_DATA_HOME:-$HOME/.local/share}/cutlt-ncu
venv=$data_directory/venv
marker=$venv/made-by-install.sh
cli=$venv/bin/cutlt-ncu
link=$HOME/.local/bin/cutlt-ncu

# Leave in "$@" only the options for `cutlt-ncu skill`.
action=install
skill=yes
mode=
extras=
remaining_count=$#
while [ "$remaining_count" -gt 0 ]; do
  option=$1
  shift
  remaining_count=$((remaining_count - 1))
  case $option in
    --claude | --codex | --cursor | --kimi | --gemini | --copilot | --opencode | --all-agents | --project | --target=?*)
      set -- "$@" "$option"
      ;;
    --target)
      if [ "$remaining_count" -eq 0 ] || [ -z "$1" ] || [ "${1#--}" != "$1" ]; then exit_with_usage_error "--target needs a directory."; fi
      set -- "$@" "--target=$1"
      shift
      remaining_count=$((remaining_count - 1))
      ;;
    --cli-only) skill=no ;;
    --bench | --mcp) extras=$extras,${option#--} ;;
    --analysis-only | --full) mode=${option#--} ;;
    --check) action=check ;;
    --uninstall) [ "$action" = check ] || action=uninstall ;;
    -h | --help) print_usage && exit ;;
    *) exit_with_usage_error "Unknown option $option. See ./install.sh --help." ;;
  esac
done
[ "$skill" = yes ] || [ $# -eq 0 ] || exit_with_usage_error "--cli-only installs no skill, so it takes no agent or directory option."

case $mode$extras in
  analysis-only*bench*) exit_with_usage_error "--bench needs CuPy, which --analysis-only omits." ;;
esac

# Print the requirements in the array $1 of pyproject.toml, except those that macOS omits: the GPU packages.
list_analysis_requirements() {
  awk -F'"' -v name="$1" '
    index($0, name " = [") == 1 { is_inside = 1 }
    is_inside { for (i = 2; i < NF; i += 2) if ($i !~ /sys_platform/) print $i }
    /\]$/ { is_inside = 0 }' "$checkout/pyproject.toml"
}

is_link_managed() { [ "$(readlink "$link")" = "$cli" ]; }

install_all() {
  if [ -e "$venv" ] && [ ! -f "$marker" ]; then
    exit_with_usage_error "$venv exists, and this script did not create it. Move it, or set XDG_DATA_HOME."
  fi
  # An upgrade keeps the mode and the extras, also when a new Python version recreates the environment.
  if [ -z "$mode" ] && [ "${extras#*bench}" = "$extras" ] && grep -qsx analysis-only "$marker"; then
    mode=analysis-only
  fi
  for package in "$venv"/lib/python*/site-packages/nvidia_cublas*; do
    [ ! -e "$package" ] || extras=$extras,bench
  done
  for package in "$venv"/lib/python*/site-packages/mcp; do
    [ ! -e "$package" ] || extras=$extras,mcp
  done
  if [ "$mode" = analysis-only ] && [ -f "$marker" ] && ! grep -qx analysis-only "$marker"; then
    echo "Kept the compiler and CuPy that are installed. To free their space, run --uninstall first."
    mode=full
  fi
  mkdir -p "$venv" "${link%/*}"
  printf 'format 1\n%s\n' "${mode:-full}" >"$marker"
  if [ "$mode" = analysis-only ]; then
    {
      list_analysis_requirements dependencies
      [ "${extras#*mcp}" = "$extras" ] || list_analysis_requirements mcp
    } >"$venv/requirements.txt"
    echo "Installing into $venv, without NVIDIA's compiler and CuPy." >&2
    sh "$checkout/scripts/make_env.sh" "$venv" -r "$venv/requirements.txt"
    sh "$checkout/scripts/make_env.sh" "$venv" --no-deps "$checkout"
  else
    echo "Installing into $venv. With NVIDIA's compiler, a new environment takes about 1.4 GB." >&2
    sh "$checkout/scripts/make_env.sh" "$venv" "$checkout${extras:+[${extras#,}]}"
  fi

  [ -e "$link" ] || [ -L "$link" ] || ln -s "$cli" "$link"
  if ! is_link_managed; then
    echo "Kept $link, because this script did not write it. The new command is $cli."
  elif [ "$(command -v cutlt-ncu || true)" = "$link" ]; then
    echo "Installed $link"
  else
    echo "Installed $link. To run it by name, add this to your shell's profile:"
    # shellcheck disable=SC2016
    echo '  export PATH="$HOME/.local/bin:$PATH"'
  fi
  [ "$skill" = no ] || "$cli" skill install "$@"
  if [ "$mode" = analysis-only ]; then
    echo "Next: cutlt-ncu analyze REPORT. To compile or run kernels: ./install.sh --full"
  else
    echo "Next: cutlt-ncu doctor, or cutlt-ncu profile matmul --variant naive"
  fi
}

uninstall_all() {
  if [ "$skill" = yes ]; then
    for candidate in "$cli" "$checkout/.venv/bin/cutlt-ncu" cutlt-ncu ""; do
      if "$candidate" --version >/dev/null 2>&1; then break; fi
    done
    if [ -n "$candidate" ]; then
      "$candidate" skill uninstall "$@"
    elif [ -f "$data_directory/skills.json" ]; then
      exit_with_usage_error "No working cutlt-ncu is left to remove the skills. Run ./install.sh --cli-only, then this again."
    fi
    if [ -f "$data_directory/skills.json" ]; then
      echo "Kept the command, which the skills in $data_directory/skills.json still use."
      return
    fi
  fi
  if is_link_managed; then rm "$link"; fi
  if [ -f "$marker" ]; then
    rm -rf "$venv"
    echo "Removed the command and $venv"
  else
    echo "This script has no command installed."
  fi
  rmdir "$data_directory" 2>/dev/null || true
}

case $action in
  check) exec sh "$checkout/check_env.sh" ;;
  install) install_all "$@" ;;
  uninstall) uninstall_all "$@" ;;
esac
