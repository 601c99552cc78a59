#!/usr/bin/env bash
# image.sh STATE NAME ROOT [umoci config flags]: makes the folder ROOT the image rig.invalid/NAME:1, with no Docker and
# no registry. Nodes that start afterwards have it.
set -euo pipefail
source "$(dirname "$0")/programs.sh"
S=$1 NAME=$2 ROOT=$3; shift 3
LAYOUT=$S/$NAME.oci; trap 'rm -rf "$LAYOUT"' EXIT
mkdir -p "$S/images"
umoci init --layout "$LAYOUT"; umoci new --image "$LAYOUT:1"
umoci insert --image "$LAYOUT:1" "$ROOT" /
umoci config --image "$LAYOUT:1" --config.env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
umoci gc --layout "$LAYOUT"
tar -C "$LAYOUT" -cf "$S/images/$NAME.tar" .
