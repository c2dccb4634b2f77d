#!/bin/busybox sh
# shellcheck shell=dash
# PID 1 of the guest. Root is the host's (read-only 9p) under a throw-away tmpfs overlay.
/bin/busybox --install -s /bin
set -e
mkdir -p /host /rw /new
while read -r module; do insmod "/modules/$module"; done </modules/order
share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"; }
share host /host ro,cache=loose
mount -t tmpfs tmpfs /rw
mkdir /rw/upper /rw/scratch
mount -t overlay -o lowerdir=/host,upperdir=/rw/upper,workdir=/rw/scratch overlay /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t devtmpfs dev /new/dev
mount -t tmpfs -o mode=755 run /new/run
mkdir -p /new/dev/pts /new/dev/shm /new/run/job /new/run/out /new/usr/lib/modules
mount -t devpts -o ptmxmode=666 devpts /new/dev/pts
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin && ln -s fd/1 /new/dev/stdout && ln -s fd/2 /new/dev/stderr
share job /new/run/job rw
share out /new/run/out rw
share modules /new/usr/lib/modules ro,cache=loose
exec switch_root /new /bin/bash /run/job/boot
