# shellcheck shell=bash
# The Debian and Ubuntu packages that the scripts need, and how to get the missing ones.

# shellcheck disable=SC2034 # The scripts that source this file read them.
build_packages=(
  ccache cmake g++ ninja-build pkg-config
  grpc-proto libabsl-dev libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libcli11-dev libspdlog-dev libzip-dev nlohmann-json3-dev
  libopenblas0-pthread
  libhwy-dev
  libgoogle-perftools-dev libssl-dev openssl
  libmicrohttpd-dev prometheus-cpp-dev
  libcivetweb-dev libcurl4-openssl-dev # Only because the CMake package of prometheus-cpp asks for them.
  libgmock-dev libgtest-dev libmpfr-dev
)
# The wheels' other tools come from conda-forge, which lacks the .proto files of health and reflection.
# shellcheck disable=SC2034
wheel_packages=(binutils ca-certificates ccache grpc-proto)
# shellcheck disable=SC2034
lint_packages=(clang-format-19 "${CLANG_TIDY:-clang-tidy-22}" git python3-venv shellcheck)
# shellcheck disable=SC2034
sanitizer_packages=(
  "clang-${CLANG_VERSION:-22}" "libclang-rt-${CLANG_VERSION:-22}-dev" "llvm-${CLANG_VERSION:-22}"
)

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so make sure you have the likes of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  # One broken third-party source fails the update, and need not fail the installation.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}
