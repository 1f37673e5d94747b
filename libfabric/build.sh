#!/usr/bin/env bash
# Builds the libfabric provider in the directory given, which FI_PROVIDER_PATH can then name. It needs Go, a C compiler, and the
# headers and library of libfabric 1.17 or later. CC, CFLAGS and LDFLAGS are obeyed.
set -euo pipefail
if [ $# -ne 1 ]; then
	echo "usage: $0 DIR" >&2
	exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
cc=${CC:-cc} cflags="-O2 ${CFLAGS-}" ldflags=${LDFLAGS-}

# shellcheck disable=SC2086 # the compiler and its flags are lists of words
if ! echo '#include <rdma/providers/fi_prov.h>' | $cc $cflags -E -x c - >/dev/null; then
	echo "$0: this needs a C compiler and libfabric's headers; on Debian, install gcc and libfabric-dev" >&2
	exit 1
fi

# Go cannot be unloaded, and it logs through the loader, so that stays too.
# shellcheck disable=SC2086
$cc $cflags -Wall -Wextra -fPIC -fvisibility=hidden -shared -o "$out/libweft-fi.so" loader/*.c $ldflags -Wl,-z,nodelete -lfabric -ldl -pthread
CGO_ENABLED=1 GOWORK=off CC=$cc CGO_CFLAGS=$cflags CGO_LDFLAGS=$ldflags \
	go build -tags libfabric -trimpath -buildvcs=false -buildmode=c-shared -o "$out/libweft-go.so" ./binding
rm "$out/libweft-go.h"
