#!/usr/bin/env bash
# Unpacks Debian's kernel, without installing it, where the tests look for their guest's. A second run does nothing.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
target=${WEFT_GUEST_KERNEL:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-guest-kernel}
if compgen -G "$target/lib/modules/*/modules.dep" >/dev/null; then
	exit 0
fi

package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image-/ {print $2}') || true
if [ -z "$package" ]; then
	echo "apt does not know linux-image-amd64: run apt-get update, on Debian for amd64" >&2
	exit 1
fi

# The work is done beside the target and renamed, so that an interrupted run leaves no half of a kernel.
mkdir -p "$(dirname "$target")"
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
(cd "$work" && apt-get -o APT::Sandbox::User="$(id -un)" download "$package" && dpkg -x ./*.deb kernel)
[ -e "$work/kernel/lib" ] || ln -s usr/lib "$work/kernel/lib"
depmod -b "$work/kernel" "$(ls "$work/kernel/lib/modules")"
mv -T "$work/kernel" "$target"
