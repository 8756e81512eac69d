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
  cmake --preset "$1" --log-level=NOTICE "${extra[@]}"
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  configure "$preset"
  cmake --build --preset "$preset" --parallel "$(nproc)" ${1:+--target "$@"}
}
