#!/bin/sh
# Unpacks Debian's Rust compiler, and Debian's libraries for ARCH, into target/cross.
# Nothing is installed: this machine keeps its own Rust, and gains no foreign architecture.
set -eu

arch=$1
. "$(dirname "$0")/architecture.sh"

# Unpacks into FOLDER what `apt-get ARGUMENTS...` downloads for ARCH. Lists of its own need no root.
fetch() (
    folder=$1 for_arch=$2
    shift 2
    work=$folder.partial
    rm -rf "$work"
    mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/root/packages"
    cd "$work/archives"
    apt() {
        apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1 \
            -o "APT::Architecture=$for_arch" -o "APT::Architectures=$for_arch" \
            -o "APT::Sandbox::User=$(id -un)" "$@"
    }
    apt update
    apt "$@"
    for package in *.deb; do
        dpkg-deb --extract "$package" ../root
        dpkg-deb --field "$package" Version >"../root/packages/${package%%_*}.version"
        # dpkg-shlibdeps needs each library beside its own list of symbols.
        case $package in
            *-dev_* | *rust* | *llvm*) ;;
            *) dpkg-deb --raw-extract "$package" "../root/packages/${package%%_*}" ;;
        esac
    done
    cd ..
    # An absolute link would lead out to this machine's own libraries.
    find root -path root/packages -prune -o -lname '/*' -print | while read -r link; do
        ln -sfnr "root$(readlink "$link")" "$link"
    done
    rm -rf "$folder"
    mv root "$folder"
    rm -rf "$work"
)

if is_native || [ -d "$sysroot" ]; then exit 0; fi

if [ ! -d "$cross/rust" ]; then
    echo "setup: unpacking Debian's Rust to $cross/rust"
    fetch "$cross/rust" "$(dpkg --print-architecture)" \
        install --download-only --reinstall --no-install-recommends rustc-web libstd-rust-web-dev
fi

echo "setup: unpacking Debian's $arch libraries to $sysroot"
# A standard library fits only the very compiler that built it.
trap '[ -d "$sysroot" ] || echo "setup: if Debian has replaced that Rust, remove $cross" >&2' EXIT
fetch "$sysroot" "$arch" -o Dir::State::status=/dev/null download \
    libc6 libgcc-s1 libssl3 libssl-dev libserialport0 libserialport-dev libseccomp2 libseccomp-dev \
    "libstd-rust-web-dev=$(cat "$cross/rust/packages/rustc-web.version")"
