#!/usr/bin/env bash
# Installs what the tests need, builds them and runs them. Those that need a GPU skip where there is none.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/setup.sh --cuda --tests
ctest --test-dir build --output-on-failure --parallel "$(nproc)"
