#!/bin/sh
# Unpacks Debian 13's qemu-user, which is static, into FOLDER. Debian 12's cannot run ssppd: it
# answers a request for a terminal's modes with "not implemented".
set -eu

folder=$1
work=$folder.partial
rm -rf "$work"
mkdir -p "$work/lists/partial" "$work/emulators"
(
    cd "$work"
    set -- -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)"
    apt-get "$@" update
    # shellcheck disable=SC2016 # it is apt's own variable
    mirror=$(apt-get "$@" indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    echo "deb $mirror trixie main" >sources.list
    set -- "$@" -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
    apt-get "$@" update
    apt-get "$@" download qemu-user/trixie
    dpkg-deb --fsys-tarfile ./*.deb |
        tar -x --touch -C emulators --strip-components=3 ./usr/bin/qemu-aarch64 ./usr/bin/qemu-arm
)
rm -rf "$folder"
mv "$work/emulators" "$folder"
rm -rf "$work"
