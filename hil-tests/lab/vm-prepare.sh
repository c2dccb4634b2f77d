#!/bin/bash
# Usage: vm-prepare.sh VM_DIR [KERNEL_PACKAGE]
# Unpacks a Debian amd64 kernel into VM_DIR and builds an initramfs. Installs nothing, and does nothing
# if VM_DIR is up to date.
# Needs: busybox-static cpio kmod xz-utils
set -euo pipefail
here=$(dirname "$(realpath "$0")")
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$1" && cd "$1"
exec 9>lock && flock 9
# The stamp is written last, so an interrupted run is done again, as is one by older scripts.
stamp=$(cat "$here/vm-prepare.sh" "$here/vm-init.sh" | sha256sum)${2:-}
[[ -f stamp && $(<stamp) == "$stamp" ]] && exit
rm -rf stamp pkg ./*.deb

pkg=${2:-$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')}
apt-get -qq download "$pkg"
dpkg-deb -x "$pkg"_*.deb pkg && rm "$pkg"_*.deb
version=$(ls pkg/lib/modules)
depmod -b pkg "$version"

# Decompress on the host: QEMU boots the ELF directly (PVH), which spares the emulator the xz work.
image=pkg/boot/vmlinuz-$version
offset=$(LC_ALL=C grep -abo $'\xfd7zXZ' "$image" | cut -d: -f1 | sed -n 1p)
xz -dc --single-stream < <(tail -c +$((offset + 1)) "$image") >kernel

rm -rf initramfs && mkdir -p initramfs/{bin,modules}
cp /bin/busybox initramfs/bin/
install -m 755 "$here/vm-init.sh" initramfs/init
modprobe -d pkg -S "$version" -a --show-depends virtio_pci virtio_console 9pnet_virtio 9p overlay |
    awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r module; do
    cp "$module" initramfs/modules/
    basename "$module" >>initramfs/modules/order
done
(cd initramfs && find . | cpio --quiet -o -H newc) >initrd
echo "$stamp" >stamp
