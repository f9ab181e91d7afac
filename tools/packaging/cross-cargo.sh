#!/bin/sh
# Runs `cargo COMMAND ARGUMENTS...` for ARCH. What cargo would run, runs under qemu-user.
set -eu

arch=$1 command=$2
shift 2
. "$(dirname "$0")/architecture.sh"
cd "$checkout"
if is_native; then CARGO_TARGET_DIR=$checkout/target exec cargo "$command" "$@"; fi

tools/packaging/fetch-cross.sh "$arch"

# A folder of its own, or the two compilers would keep rebuilding each other's build scripts.
export CARGO_TARGET_DIR="$cross/build"
export RUSTC="$checkout/tools/packaging/cross-rustc.sh" SSPP_SYSROOT="$sysroot"
# Only TARGET_ names, so that build scripts still get this machine's compiler and libraries.
export TARGET_CC="$gnu_type-gcc" TARGET_CFLAGS="-I$sysroot/usr/include/$gnu_type"
export TARGET_PKG_CONFIG_SYSROOT_DIR="$sysroot"
export TARGET_PKG_CONFIG_LIBDIR="$sysroot/usr/lib/$gnu_type/pkgconfig"
exec cargo "$command" --target "$rust_target" \
    --config "target.$rust_target.linker = '$gnu_type-gcc'" \
    --config "target.$rust_target.rustflags = ['-L$sysroot/usr/lib/$gnu_type']" \
    --config "target.$rust_target.runner = ['$checkout/tools/packaging/emulate.sh', '$arch']" \
    "$@"
