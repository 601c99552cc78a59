#!/usr/bin/env bash
# Installs the real components that test/real needs: one script for each in components/. Needs root on Debian or Ubuntu.
set -euo pipefail

# need COMMAND PACKAGE: installs the Debian package unless the command is there.
need() {
  command -v "$1" >/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2"
}

# conda_forge NAME PACKAGE...: installs them outside the checkout, where test/support/components.js finds them.
conda_forge() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/fleethealth-test/$1
  shift
  [ "$(cat "$folder/.installed" 2>/dev/null)" = "$*" ] && return
  command -v micromamba >/dev/null || { echo "$* come from conda-forge: install micromamba." >&2; exit 1; }
  rm -rf "$folder"
  micromamba create -q -y -p "$folder" --override-channels -c conda-forge "$@"
  echo "$*" >"$folder/.installed"
}

for component in "$(dirname "$0")"/components/*.sh; do
  # shellcheck source=/dev/null
  source "$component"
done
