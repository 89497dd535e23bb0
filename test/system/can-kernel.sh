#!/bin/sh
# Prepares DIR with Debian's amd64 kernel (vmlinuz) and its modules for CAN.
# Needs apt-get and dpkg-deb, but not root.
set -eu
out=$(realpath -m "${1:?usage: can-kernel.sh DIR}")
[ -f "$out/vmlinuz" ] && exit 0
mkdir -p "$out"
cd "$out"

apt-get download "$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p')"
dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --wildcards --transform 's,.*/,,' './boot/vmlinuz-*' \
	'*/can.ko' '*/can-raw.ko' '*/can-j1939.ko' '*/can-dev.ko' '*/vcan.ko' '*/sja1000.ko' '*/kvaser_pci.ko'
rm linux-image-*.deb
mv vmlinuz-* vmlinuz
