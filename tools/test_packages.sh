#!/usr/bin/env bash
# Builds each kind of package, installs it and tries it outside the checkout, the Python tests included. It
# downloads PyTorch, Ray and NVIDIA's wheels, about 10 GB. Name some of the steps to run only those.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD

# Every build compiles the same sources, so they share their objects. That needs one name for the compiler,
# and pip's copy of the sources inside this folder.
export CXX=c++ CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
tools/setup.sh --cuda --tests --packages
scratch=$(mktemp -d)
pip_scratch=$(mktemp -d -p "$root/build")
trap 'rm -rf "$scratch" "$pip_scratch"' EXIT
cd "$scratch"
export OPCOST_DB=$scratch/costs.db
unset PYTHONPATH LD_LIBRARY_PATH

# Takes the command, and the folder that holds its share/.
try_command() {
  "$1" estimate resnet50 --gpu h100 --json | grep '"origin":"shipped"' >/dev/null
  "$1" completion | grep '^_opcost_zoo=.*resnet50' >/dev/null
  test -x "$2/bin/opcost-worker" -a -s "$2/share/doc/opcost/NOTICE" -a -s "$2/share/doc/opcost/licenses/libonnx-dev"
}

try_prefix() {
  try_command "$1/bin/opcost" "$1"
  local examples=$1/share/doc/opcost/examples
  cmake -S "$examples" -B "$1-examples" -G Ninja -DCMAKE_PREFIX_PATH="$1"
  cmake --build "$1-examples"
  "$1-examples/pipeline-stages" resnet50 4 --gpu h100
  read -ra flags < <(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs opcost)
  c++ -std=c++23 "$examples/pipeline_stages.cpp" "${flags[@]}" -o planner
  LD_LIBRARY_PATH=$1/lib ./planner resnet50 2 --gpu h100
  # The manual's example is the inside of main().
  sed -n '/^```c$/,/^```$/p' "$root/docs/c.md" |
    sed 's/^```c$/#include <stdio.h>/; s/^#include <opcost.h>$/&\nint main(void) {/; s/^```$/}/' >manual.c
  cc -Wall -Werror manual.c "${flags[@]}" -o manual
  LD_LIBRARY_PATH=$1/lib ./manual | grep 'us in [0-9]* steps'
}

step_install() {
  cmake --install "$root/build" --prefix installed >/dev/null
  mv installed moved
  try_prefix "$scratch/moved"
}

step_deb() {
  cpack --config "$root/build/CPackConfig.cmake" -B .
  # Into a root of its own. All that is left out is ldconfig.
  mkdir -p system/var/lib/dpkg
  dpkg --root "$scratch/system" --log /dev/null --force-not-root --unpack opcost_*.deb
  dpkg-deb --field opcost_*.deb Depends | grep libyaml
  try_prefix "$scratch/system/usr"
}

step_wheel() {
  local bin=$root/.deps/python/bin
  "$root/.deps/wheel/bin/pip" wheel --quiet --no-build-isolation --no-deps "$root"
  "$bin/pip" install --quiet --force-reinstall opcost-*.whl
  local package=$("$bin/python" -c 'import opcost; print(opcost.__path__[0])')
  try_command "$bin/opcost" "$package"
  ldd "$package"/native/_core*.so | grep -c -E "(yaml|protobuf).* => $package" | grep -x 2

  ln -sf "$root/build/tests/scripted-worker" "$package/bin/opcost-worker"
  # With no network but loopback, which is then all that Ray can listen on or reach.
  unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    "$bin/python" -m pytest -q -p no:cacheprovider "$root/tests/python"
}

# Of the last commit, on the other Python, and with CUDA from NVIDIA's wheels alone.
step_git() {
  "$root/.deps/python3.12/bin/python" -m venv user
  TMPDIR=$pip_scratch user/bin/pip install --quiet "opcost[cuda] @ git+file://$root"
  local package=$(user/bin/python -c 'import opcost; print(opcost.__path__[0])')
  try_command user/bin/opcost "$package"
  user/bin/python -c 'import opcost; assert opcost.CostDB().estimate("resnet50", gpu="h100").total_us > 0'
  ldd "$package/bin/opcost-worker" | grep -c -E 'lib(cudnn|cublasLt|nvrtc|cudart)\..*/nvidia/' | grep -x 4
}

(($#)) || set -- install deb wheel git
for step; do
  echo "== $step"
  "step_$step"
done
