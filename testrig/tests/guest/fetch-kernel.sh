#!/bin/sh
# Unpacks Debian's kernel and its USB serial and disk drivers into FOLDER, for the tests' guests.
# Nothing is installed: this machine keeps the kernel that it has.
set -eu

folder=$1
work=$folder.partial
rm -rf "$work"
mkdir -p "$work/lists/partial" "$work/kernel"
cd "$work"

# Package lists of its own need no root, and cannot name a kernel that has been withdrawn.
apt="-qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD -o APT::Sandbox::User=$(id -un)"
# shellcheck disable=SC2086 # one word for each option
{
    apt-get $apt update
    package=$(apt-cache $apt depends linux-image-amd64 | grep -o 'linux-image-[0-9].*' | head -n 1)
    apt-get $apt download "$package"
}
dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/vmlinuz-*' '*/drivers/usb/*' '*/virtio*' \
    '*/ext4.ko*' '*/jbd2.ko*' '*/mbcache.ko*' '*/crc*.ko*'

find . -name 'vmlinuz-*' -exec cp {} kernel/vmlinuz \;
for module in usb-common usbcore xhci-hcd xhci-pci usbserial ftdi_sio; do
    find . -path '*/drivers/usb/*' -name "$module.ko*" -exec cp {} kernel \;
done
mkdir kernel/disk
for module in virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk \
    crc16 crc32c_generic mbcache jbd2 ext4; do
    find . -path ./kernel -prune -o -name "$module.ko*" -exec cp {} kernel/disk \;
done
cd - >/dev/null
rm -rf "$folder"
mv "$work/kernel" "$folder"
rm -rf "$work"
