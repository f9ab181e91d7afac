#!/bin/sh
# Runs the compiler that fetch-cross.sh unpacked, with the standard library of the target asked for.
set -eu

cross=$(cd "$(dirname "$0")/../../target/cross" && pwd)
library_root=$cross/rust
case " $* " in *" --target "*) library_root=$SSPP_SYSROOT ;; esac

LD_LIBRARY_PATH=$cross/rust/usr/lib:$cross/rust/usr/lib/$(cc -dumpmachine)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    exec "$cross/rust/usr/bin/rustc" --sysroot "$library_root/usr" "$@"
