#!/usr/bin/env bash
# Installs what opcost needs on Debian or Ubuntu, besides GCC 16 and CMake 4.4, and builds it into build/.
#   --cuda   also fetch CUDA and cuDNN, if the machine has none, into .deps/ (about 1 GB)
#   --tests  also build the tests
#   --lint   also install the format and lint tools, and a browser for the report's test
#   --packages  also install what tools/test_packages.sh needs
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(ninja-build python3-pip libboost-graph-dev libcli11-dev libeigen3-dev libfmt-dev libfp16-dev
          libjemalloc-dev libjs-chart.js libnanoflann-dev libonnx-dev libprotobuf-dev libsqlite3-dev
          libsqlitecpp-dev libyaml-dev nlohmann-json3-dev protobuf-compiler rapidjson-dev)
preset=default cuda=false lint=false packaging=false
for option; do
  case $option in
    --cuda) cuda=true ;;
    --tests) preset=test; packages+=(libgmock-dev libgtest-dev librapidcheck-dev sqlite3) ;;
    --lint) lint=true; packages+=(chromium clang-format-22 clang-tidy-22 python3-dev) ;;
    --packages) packaging=true; packages+=(ccache dpkg-dev file git iproute2 pkg-config python3-dev python3-venv) ;;
    *) echo "usage: $0 [--cuda] [--tests] [--lint] [--packages]" >&2; exit 2 ;;
  esac
done

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

# Installs Python packages into a folder of their own, unless they are there.
fetch() {
  local folder=.deps/$1
  shift
  [[ -f $folder/installed && $(<"$folder/installed") == "$*" ]] && return
  rm -rf "$folder"
  python3 -m pip install --quiet --target "$folder" "$@"
  echo "$*" >"$folder/installed"
}

# The same for a virtual environment.
environment() {
  local folder=.deps/$1
  shift
  [[ -d $folder ]] || python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

if $lint; then
  fetch lint ruff==0.17.8 mypy==2.5.0
  fetch nanobind nanobind==3.1.0
fi
if $packaging; then
  environment wheel nanobind==3.1.0 scikit-build-core==1.2.1
  environment python onnxscript==0.7.2 pandas==3.1.2 pytest==9.2.0 ray==2.61.0 torch==2.16.0
  # Debian 12 has no Python 3.12.
  [[ -d .deps/python3.12 ]] || micromamba create --quiet --yes --prefix "$PWD/.deps/python3.12" -c conda-forge python=3.12
fi

# An earlier build keeps its generator.
configure=(cmake --preset "$preset")
if [[ -f build/Makefile ]]; then configure+=(-G "Unix Makefiles"); fi
"${configure[@]}"
if $cuda && grep -Eq '^(CUDA|CUDNN|CUDART|NVRTC|CUBLASLT)_(LIBRARY|INCLUDE_DIR).*NOTFOUND' build/CMakeCache.txt; then
  # The versions that the shipped costs and the benchmarks were measured with.
  fetch cuda nvidia-cudnn-cu13==9.19.0.56 nvidia-cublas==13.1.0.3 nvidia-cuda-runtime==13.0.96 \
             nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85
  "${configure[@]}" -U 'CUDA*' -U 'CUDNN*' -U 'NVRTC*' -U 'CUBLASLT*'
fi
cmake --build build --parallel "$(nproc)"
