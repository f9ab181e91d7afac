#!/bin/sh
# Usage: build.sh PIP PROGRAM. Fetches lib60870, and builds station.c with it. Nothing is installed.
set -eu

pip=$1 program=$2 here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$pip" download -q --no-deps --no-build-isolation --require-hashes -r "$here/requirements.txt" -d "$work"
tar -xf "$work"/*.tar.gz -C "$work" --strip-components=4 --wildcards '*/lib60870-C/*'
src=$work/src
mkdir -p "$(dirname "$program")"
cc -o "$program" -pthread -Wl,--wrap=SerialPort_setTimeout \
    -I"$work/config" -I"$src/inc/api" -I"$src/inc/internal" -I"$src/hal/inc" \
    -I"$src/common/inc" "$here/station.c" "$src"/common/*.c "$src"/iec60870/*.c \
    "$src"/iec60870/apl/*.c "$src"/iec60870/cs101/*.c "$src"/iec60870/link_layer/*.c \
    "$src"/hal/memory/*.c "$src"/hal/serial/linux/*.c "$src"/hal/thread/linux/*.c "$src"/hal/time/unix/*.c
