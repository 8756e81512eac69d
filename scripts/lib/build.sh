# shellcheck shell=bash
# What the scripts that build have in common. Sourcing it moves to the project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$PWD} CCACHE_NOHASHDIR=1

# configure PRESET. CMAKE_ARGS adds arguments, such as -DTENSORWIRE_CUDA=OFF.
configure() {
  install_packages "${build_packages[@]}"
  local extra
  read -ra extra <<<"${CMAKE_ARGS:-}"
  if [[ $1 == ?san ]]; then
    install_packages "${sanitizer_packages[@]}"
    extra+=(${CLANG_VERSION:+"-DCMAKE_CXX_COMPILER=clang++-$CLANG_VERSION"})
  fi
  cmake --preset "$1" --log-level=NOTICE "${extra[@]}"
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  configure "$preset"
  # A job for each core, as far as there is a gigabyte and a half for each.
  local jobs
  jobs=$(awk -v cores="$(nproc)" '/^MemTotal/ { n = int($2 / 1500000); print n < 1 ? 1 : n < cores ? n : cores }' /proc/meminfo)
  cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}" ${1:+--target "$@"}
}
