#!/bin/sh
# Says what a build needs and this machine lacks, and installs it from Debian's packages.
# With "compare", what `sspp-rig compare` needs too; with "test", that, the linters and test tools.
# With "deb ARCH...", "test-arm ARCH...", "test-package" or "fuzz", what that make target needs.
set -eu

MIN_RUST_MINOR=85
UNPACKED=$(dirname "$0")/target
missing= to_unpack=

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

wants_ser2net() { [ "${1:-}" = test ] || [ "${1:-}" = compare ]; }

# Installing these packages would start services, one of which offers this machine's serial ports
# over TCP. So only their programs are unpacked. Package lists of its own need no root.
unpack_programs() (
    echo "setup: unpacking Debian's$to_unpack to $UNPACKED"
    mkdir -p "$UNPACKED"
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial"
    set -- -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)"
    apt-get "$@" update
    for program in $to_unpack; do
        # Debian 12 has promtool in the server's package.
        package=$(apt-cache "$@" pkgnames "$program" | grep -x "$program" || echo prometheus)
        (cd "$work" && apt-get "$@" download "$package" && dpkg-deb -x "$package"_*.deb files)
        mv "$work"/files/usr/*bin/"$program" "$UNPACKED/"
    done
)

need_unpacked() {
    PATH=$PATH:/usr/sbin:$UNPACKED command -v "$1" >/dev/null || to_unpack="$to_unpack $1"
}

survey_packaging() {
    need "dpkg's build tools" dpkg-dev dpkg-shlibdeps --version
    shift
    for arch; do
        . "$(dirname "$0")/tools/packaging/architecture.sh"
        if is_native; then continue; fi
        need "a C compiler for $arch" "gcc-$(echo "$gnu_type" | tr _ -) libc6-dev-$arch-cross" \
            sh -c "echo '#include <stdio.h>' | $gnu_type-gcc -E -"
    done
}

survey() {
    missing=
    need "a C compiler" "gcc libc6-dev" sh -c 'echo "#include <stdio.h>" | cc -E -'
    need "pkg-config" pkg-config pkg-config --version
    need "OpenSSL 3 (headers)" libssl-dev pkg-config --atleast-version=3 openssl
    need "libserialport (headers)" libserialport-dev pkg-config --exists libserialport
    need "libseccomp (headers)" libseccomp-dev pkg-config --exists libseccomp
    need "libmodbus" libmodbus5 has_library libmodbus.so.5
    need "the certificate store" ca-certificates test -d /etc/ssl/certs -a -n "$(ls /etc/ssl/certs/*.crt 2>/dev/null)"
    need "Python 3.11 with venv" "python3 python3-venv" \
        python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
    # Debian 12's plain rustc is too old; the -web packages are current.
    need "Rust 1.$MIN_RUST_MINOR or later" "rustc-web cargo-web" current_rust
    if wants_ser2net "$@"; then
        need "the openssl command" openssl openssl version
        need "gensio, for ser2net," libgensio4 has_library libgensio.so
        need "libyaml, for ser2net," libyaml-0-2 has_library libyaml-0.so
    fi
    if [ "${1:-}" = test ]; then
        need "clippy or rustfmt" "rust-web-clippy rustfmt-web" rust_linters
        need "systemd-analyze" systemd systemd-analyze --version
        need "mbpoll" mbpoll mbpoll -V
        need "age" age age --version
        need "lrzsz" lrzsz sz --version
    fi
    if [ "${1:-}" = test ] || [ "${1:-}" = test-package ]; then
        need "QEMU" qemu-system-x86 qemu-system-x86_64 --version
        need "BusyBox" busybox-static sh -c '/bin/busybox --list | grep -x su'
        need "cpio" cpio cpio --version
        need "strace" strace strace -V
    fi
    if [ "${1:-}" = test-package ]; then
        need "mmdebstrap" mmdebstrap mmdebstrap --version
        [ "$(id -u)" -eq 0 ] || need "newuidmap, for mmdebstrap," uidmap command -v newuidmap
        need "fakeroot" fakeroot fakeroot true
        need "mke2fs" e2fsprogs env PATH="$PATH:/usr/sbin" mke2fs -V
        need "zsh" zsh zsh --version
        need "fish" fish fish --version
    fi
    case ${1:-} in fuzz) need "a C++ compiler, for libFuzzer," g++ c++ --version ;; esac
    case ${1:-} in test-*) need "lintian" lintian lintian --version ;; esac
    case ${1:-} in deb | test*) survey_packaging "$@" ;; esac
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

if wants_ser2net "$@"; then need_unpacked ser2net; fi
if [ "${1:-}" = test ]; then need_unpacked promtool; fi
if [ -n "$to_unpack" ]; then
    if ! command -v apt-get >/dev/null; then
        echo "setup: cannot fetch$to_unpack here. Install by hand; ser2net must be version 4" >&2
        exit 1
    fi
    unpack_programs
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
