#!/bin/sh
# Builds the package for ARCH into FOLDER, in place of any earlier one.
# DEBFULLNAME and DEBEMAIL name the maintainer.
set -eu
umask 022

arch=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
. "$(dirname "$0")/architecture.sh"
cd "$checkout"
export CARGO_TARGET_DIR="$checkout/target"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/sspp
docs=$root/usr/share/doc/sspp

# The commit's time makes each later build an upgrade, and the same build the same file.
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
if [ -e .git ] && committed=$(git log -1 --format=%ct); then
    version=$version+git$(date -u -d "@$committed" +%Y%m%d.%H%M%S)
fi
# Not exported, or cargo would rebuild for it.
epoch=${SOURCE_DATE_EPOCH:-${committed:-$(date +%s)}}
maintainer="${DEBFULLNAME:-Local build} <${DEBEMAIL:-nobody@example.invalid}>"

add_programs() {
    tools/packaging/cross-cargo.sh "$arch" build --release --locked --bin ssppd --bin ssppctl
    built=$cross/build/$rust_target/release
    if is_native; then built=target/release; fi
    mkdir -p "$root/usr/bin"
    for program in ssppd ssppctl; do
        "$gnu_type-strip" --remove-section=.comment -o "$root/usr/bin/$program" "$built/$program"
    done
}

add_service() {
    mkdir -p "$root/lib/systemd/system" "$root/etc/sspp" "$root/var/lib/sspp"
    for unit in systemd/*.service systemd/*.timer; do
        sed 's|/usr/local/|/usr/|' "$unit" >"$root/lib/systemd/system/${unit#systemd/}"
    done
    install -D systemd/back-off "$root/usr/libexec/sspp/back-off"
    install -D -m 644 systemd/sspp.sysusers.conf "$root/usr/lib/sysusers.d/sspp.conf"
    install -D -m 644 systemd/60-sspp.rules "$root/lib/udev/rules.d/60-sspp.rules"
}

add_documents() {
    cargo run --quiet --locked --profile "${SSPP_MANUALS_PROFILE:-dev}" --example manuals -- \
        "$root/usr/share" --date "$(date -u -d "@$epoch" +%F)"
    tools/packaging/install-manual.sh "$docs"
    python3 tools/packaging/sbom.py ssppd ssppctl --package sspp "$version" --target "$rust_target" \
        --out "$docs"
    install -m 644 tools/packaging/debian/copyright "$docs"
    printf 'sspp (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
        "$version" "$maintainer" "$(date -u -R -d "@$epoch")" >"$work/debian/changelog"
    gzip -9n <"$work/debian/changelog" >"$docs/changelog.gz"
    gzip -9n "$root"/usr/share/man/man*/*
}

add_control() (
    install -D -t "$root/DEBIAN" tools/packaging/debian/pre* tools/packaging/debian/post*
    { echo "Maintainer: $maintainer" && cat tools/packaging/debian/control; } >"$work/debian/control"
    cd "$work"
    set --
    if ! is_native; then
        for package in "$sysroot"/packages/*/; do
            set -- "$@" "-S$package" "-l${package}lib/$gnu_type" "-l${package}usr/lib/$gnu_type"
        done
    fi
    export DEB_HOST_ARCH="$arch"
    # Depends names the oldest libraries that have the symbols which the programs use.
    dpkg-shlibdeps --warnings=0 "$@" "$root"/usr/bin/*
    # Debian 13 renamed the library for its 64-bit time_t, and on armhf the new name does not provide
    # the old. The programs pass OpenSSL no time_t, so either will do.
    sed -i 's/libssl3 \(([^)]*)\)/& | libssl3t64 \1/' debian/substvars
    dpkg-gencontrol -P"$root"
    cd "$root"
    find lib usr -type f | sort | xargs md5sum >DEBIAN/md5sums
)

add_programs
add_service
add_documents
add_control
rm -f "$out"/sspp_*_"$arch".deb
SOURCE_DATE_EPOCH=$epoch dpkg-deb --root-owner-group --build "$root" "$out"
