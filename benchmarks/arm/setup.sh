#!/bin/bash
# Usage: setup.sh FOLDER PYTHON [no-llvm]
# Puts the Arm peers, an arm64 Python to run them and llvm-mca in FOLDER, from Debian's archive and
# PyPI. It installs nothing system-wide.
set -euo pipefail
mkdir -p "$1" && cd "$1"
python=$2

# unpack ARCHITECTURE FOLDER PACKAGE...: the packages and all that they depend on.
unpack() {
  local apt=$PWD/apt-$1 folder=$2
  [ -e "$folder/.done" ] && return
  mkdir -p "$apt"/{lists,cache/archives}/partial "$folder" && touch "$apt/status"
  local options=(-qq -o APT::Architecture="$1" -o APT::Architectures="$1"
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$apt/lists"
    -o Dir::State::status="$apt/status" -o Dir::Cache="$apt/cache" -o Debug::NoLocking=1)
  apt-get "${options[@]}" update || true # A source that is not Debian's may be out of reach.
  apt-get "${options[@]}" install -y --download-only --no-install-recommends "${@:3}"
  for deb in "$apt"/cache/archives/*.deb; do dpkg -x "$deb" "$folder"; done
  rm -r "$apt" && touch "$folder/.done"
}
unpack arm64 sysroot python3.11 libstdc++6
[ "${3:-}" = no-llvm ] || unpack amd64 llvm llvm-22

if [ ! -e site/.done ]; then
  "$python" -m pip download -q -d wheels --no-deps --only-binary=:all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 ai-edge-litert==2.4.1 ncnn==1.0.20261020 onnxruntime==1.32.0 \
    numpy==2.4.6 flatbuffers==26.12.11
  for wheel in wheels/*.whl; do unzip -qo "$wheel" -d site; done
  # Compiling these under QEMU would take longer than the inference.
  "$python" -m compileall -q -x 'tests|tools|transformers' site sysroot/usr/lib/python3.11 \
    >/dev/null || true
  rm -r wheels && touch site/.done
fi
