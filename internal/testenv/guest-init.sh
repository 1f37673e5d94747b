#!/bin/busybox sh
# The guest's first process. It runs /command on the host's files, under an overlay that is thrown away.
# ttyS0 is the console, ttyS1 takes the command's output and ttyS2 its status.
set -e # if this script dies the kernel panics, which ends QEMU with no status written

if [ "$1" = run ]; then
	export PATH=/usr/sbin:/usr/bin:/sbin:/bin
	rdma link add rxe0 type rxe netdev dummy0
	ulimit -l unlimited
	ulimit -n 65536
	stty -F /dev/ttyS1 raw -echo
	status=0
	/bin/sh /run/command </dev/null >/dev/ttyS1 2>&1 || status=$?
	stty -F /dev/ttyS1 raw # waits for the output to drain
	echo $status >/dev/ttyS2
	# Not a shutdown, which would wait for devices that a stuck process holds.
	echo b >/proc/sysrq-trigger
fi

/bin/busybox mkdir -p /dev /proc /host /changes /new
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work /dev/shm
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /new
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t devtmpfs dev /new/dev
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs run /new/run
ln -s /proc/self/fd /dev/fd
cp /init /command /test /bin/busybox /new/run/

hostname guest
printf '127.0.0.1 localhost\n::1 localhost\n192.0.2.1 guest\n' >/new/run/hosts
mount --bind /new/run/hosts /new/etc/hosts
ip link set lo up
ip address add 192.0.2.1/24 dev dummy0
ip link set dummy0 mtu 4200 up # room for an RDMA MTU of 4096

# Not chroot: namespaces need a real root mount.
exec switch_root /new /run/busybox sh /run/init run
