# shellcheck shell=sh disable=SC2034,SC2154 # it is sourced, for its variables
# The names that each tool has for the Debian architecture in $arch.

# The emulated processors are those of a Raspberry Pi 3 and 2, which lack later instructions.
case $arch in
    amd64)
        gnu_type=x86_64-linux-gnu rust_target=x86_64-unknown-linux-gnu
        ;;
    arm64)
        gnu_type=aarch64-linux-gnu rust_target=aarch64-unknown-linux-gnu
        emulator=qemu-aarch64 processor=cortex-a53
        ;;
    armhf)
        gnu_type=arm-linux-gnueabihf rust_target=armv7-unknown-linux-gnueabihf
        emulator=qemu-arm processor=cortex-a7
        ;;
    *)
        echo "$0: unknown architecture \"$arch\". Use amd64, arm64 or armhf" >&2
        exit 2
        ;;
esac

checkout=$(cd "$(dirname "$0")/../.." && pwd)
cross=$checkout/target/cross
sysroot=$cross/$arch

is_native() { [ "$arch" = "$(dpkg --print-architecture)" ]; }
