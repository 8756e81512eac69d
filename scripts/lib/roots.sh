# shellcheck shell=bash
# Bare roots of Debian and Ubuntu, for the tests of what is shipped. It follows build.sh.

((EUID == 0)) || { echo "This needs root, for chroot and namespaces." >&2 && exit 1; }

# make_root SUITE FOLDER_OR_TARBALL [ARGUMENT_OF_MMDEBSTRAP...]
# It reaches the archive as this machine's apt does. Ubuntu needs an Ubuntu machine, or --keyring=FILE.
make_root() {
  local options=() settings
  install_packages debian-archive-keyring mmdebstrap
  [[ $1 != @(jammy|noble|resolute) ]] || options+=("--components=main,universe")
  mapfile -t settings < <(apt-config dump | grep -iE '^Acquire::(Check-|https?::)')
  mmdebstrap --quiet --variant=minbase "${options[@]}" "${settings[@]/#/--aptopt=}" "$@"
}
