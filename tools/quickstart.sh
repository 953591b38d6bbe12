#!/usr/bin/env bash
# Builds opcost and tunes ResNet-50. Without a GPU it estimates from the shipped measurements instead.
set -euo pipefail
cd "$(dirname "$0")/.."

if nvidia-smi -L >/dev/null 2>&1; then tools/setup.sh --cuda; else tools/setup.sh; fi >&2

status=0
build/bin/opcost tune models/resnet50.yaml || status=$?
((status == 3)) || exit "$status"
echo "There is no usable GPU to tune on, so this estimate is from earlier measurements." >&2
build/bin/opcost estimate models/resnet50.yaml
