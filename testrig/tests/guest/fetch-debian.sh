#!/bin/sh
# Makes DISK: a small Debian with systemd and what the sspp package depends on, but not the package.
set -eu

disk=$1
work=$disk.partial
rm -rf "$work"
mkdir -p "$work/root"

mmdebstrap --quiet --variant=apt \
    --include=systemd-sysv,udev,dbus,libssl3,libserialport0,prometheus-node-exporter,busybox \
    bookworm "$work/root.tar"
# fakeroot keeps the files' owners without being root.
# shellcheck disable=SC2016 # the inner shell expands it
PATH=$PATH:/usr/sbin fakeroot sh -ec \
    'tar -x --numeric-owner -f "$1/root.tar" -C "$1/root"; mke2fs -q -t ext4 -d "$1/root" "$1/disk" 600M' \
    sh "$work"
mv "$work/disk" "$disk"
rm -rf "$work"
