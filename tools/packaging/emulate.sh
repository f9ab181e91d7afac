#!/bin/sh
# Runs ARCH's PROGRAM ARGUMENTS... under qemu-user, with Debian's libraries for ARCH.
set -eu

arch=$1
shift
. "$(dirname "$0")/architecture.sh"
if is_native; then exec "$@"; fi
exec "$cross/emulators/$emulator" -cpu "$processor" -L "$sysroot" "$@"
