#!/bin/sh
# Builds the fuzz targets with coverage counters, and runs them one after another.
# usage: run.sh SECONDS [TARGET...]
set -eu

seconds=$1
shift
cd "$(dirname "$0")/../.."
work=target/libfuzzer
# Naming the machine keeps the counters out of build scripts, which have no libFuzzer to link to.
host=$(rustc -vV | sed -n 's/^host: //p')
program=target/$host/fuzz/sspp-fuzz

flags=-Cpasses=sancov-module
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    flags="$flags -Cllvm-args=-sanitizer-coverage-$option"
done
RUSTFLAGS=$flags cargo build --locked --profile fuzz --target "$host" --target-dir target \
    -p sspp-fuzz --features libfuzzer

# shellcheck disable=SC2046 # one word for each target
[ $# -gt 0 ] || set -- $(basename -s .rs testrig/fuzz/src/targets/*.rs | grep -vx mod)
for target; do
    mkdir -p "$work/$target"
    echo "fuzz: $target, for $seconds s"
    if ! SSPP_FUZZ_TARGET=$target SSPP_FUZZ_SEEDS_TO=$work/$target "$program" "$work/$target" \
        -max_total_time="$seconds" -max_len=5000 -len_control=20 -timeout=10 -artifact_prefix="$work/$target-" \
        >"$work/$target.log" 2>&1; then
        tail -n 40 "$work/$target.log"
        echo "fuzz: to repeat it, run SSPP_FUZZ_TARGET=$target $program FILE" >&2
        exit 1
    fi
    grep DONE "$work/$target.log"
done
