#!/bin/sh
# Says what a build needs and this machine lacks, and installs it from Debian's packages.
# With "test", the linters and test tools too.
set -eu

MIN_RUST_MINOR=85
missing=

need() {
    what=$1 packages=$2
    shift 2
    if ! "$@" >/dev/null 2>&1; then
        echo "setup: $what is missing"
        missing="$missing $packages"
    fi
}

current_rust() {
    minor=$(rustc --version | cut -d. -f2) && [ "$minor" -ge "$MIN_RUST_MINOR" ] && cargo --version
}

rust_linters() { cargo clippy --version && cargo fmt --version; }

has_library() { ldconfig_path=$(command -v ldconfig || echo /sbin/ldconfig) && "$ldconfig_path" -p | grep "$1"; }

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

survey() {
    missing=
    need "a C compiler" "gcc libc6-dev" sh -c 'echo "#include <stdio.h>" | cc -E -'
    need "pkg-config" pkg-config pkg-config --version
    need "OpenSSL 3 (headers)" libssl-dev pkg-config --atleast-version=3 openssl
    need "libserialport (headers)" libserialport-dev pkg-config --exists libserialport
    need "libmodbus" libmodbus5 has_library libmodbus.so.5
    need "the certificate store" ca-certificates test -d /etc/ssl/certs -a -n "$(ls /etc/ssl/certs/*.crt 2>/dev/null)"
    need "Python 3.11 with venv" "python3 python3-venv" \
        python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
    # Debian 12's plain rustc is too old; the -web packages are current.
    need "Rust 1.$MIN_RUST_MINOR or later" "rustc-web cargo-web" current_rust
    if [ "${1:-}" = test ]; then
        need "clippy or rustfmt" "rust-web-clippy rustfmt-web" rust_linters
        need "systemd-analyze" systemd systemd-analyze --version
        need "QEMU" qemu-system-x86 qemu-system-x86_64 --version
        need "BusyBox" busybox-static sh -c '/bin/busybox --list | grep -x su'
        need "cpio" cpio cpio --version
    fi
}

# A Rust that rustup manages comes first on the PATH, so Debian's would not be used.
if rustup show active-toolchain >/dev/null 2>&1; then
    if ! current_rust >/dev/null 2>&1; then
        echo "setup: rustup's Rust is older than 1.$MIN_RUST_MINOR; run: rustup update stable && rustup override set stable" >&2
        exit 1
    fi
    if [ "${1:-}" = test ] && ! rust_linters >/dev/null 2>&1; then
        echo "setup: clippy or rustfmt is missing; adding them with rustup"
        rustup component add clippy rustfmt
    fi
fi

survey "$@"
[ -n "$missing" ] || exit 0
if ! command -v apt-get >/dev/null || { [ "$(id -u)" -ne 0 ] && ! command -v sudo >/dev/null; }; then
    echo "setup: cannot install here. As root, install these or their equivalents:$missing" >&2
    exit 1
fi
echo "setup: installing$missing"
as_root apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
hash -r
survey "$@"
if [ -n "$missing" ]; then
    echo "setup: still missing after the install; an older version may come first on the PATH" >&2
    exit 1
fi
