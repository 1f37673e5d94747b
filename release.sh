#!/usr/bin/env bash
# Builds the release archives and their checksums, in the directory given, or in dist. It needs Go, git, tar, zip and sha256sum,
# and for the libfabric provider Linux on amd64, a C compiler and the headers of libfabric 1.17.
set -euo pipefail
mkdir -p "${1:-dist}"
dist=$(cd "${1:-dist}" && pwd)
cd "$(dirname "$0")"
version=$(git describe --tags --always --dirty)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
export CGO_ENABLED=0 GOWORK=off

# copy_licences puts those of Go and of each module that a program links in a directory. The other arguments name it for go list.
copy_licences() {
	{
		echo "go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "${@:2}"
	} | sort -u | while read -r module source; do
		mkdir -p "$1/$module"
		find "$source/" -maxdepth 1 \( -name 'LICENSE*' -o -name 'NOTICE*' \) -exec install -m 644 {} "$1/$module" \;
	done
}

# The third word is for a static binary, which has no RDMA.
archives=()
for target in linux_amd64 linux_amd64_static linux_arm64 linux_arm64_static darwin_amd64 darwin_arm64 windows_amd64; do
	IFS=_ read -r GOOS GOARCH static <<<"$target"
	export GOOS GOARCH GOFLAGS="-trimpath ${static:+-tags=nordma}"
	name=weft_${version}_$target
	mkdir "$stage/$name"
	go build -o "$stage/$name/" ./cmd/weft
	cp -R LICENSE README.md docs deploy "$stage/$name"
	copy_licences "$stage/$name/licences" ./cmd/weft
	if [ "$GOOS/$GOARCH" = linux/amd64 ]; then
		GOFLAGS='' libfabric/build.sh "$stage/$name/libfabric"
		(cd libfabric && GOFLAGS='' CGO_ENABLED=1 copy_licences "$stage/$name/libfabric/licences" -tags libfabric ./binding)
	fi
	if [ "$GOOS" = windows ]; then
		archive=$name.zip
		(cd "$stage" && zip -qr "$archive" "$name")
	else
		archive=$name.tar.gz
		tar -C "$stage" -czf "$stage/$archive" "$name"
	fi
	mv "$stage/$archive" "$dist"
	archives+=("$archive")
done
cd "$dist"
sha256sum "${archives[@]}" | tee SHA256SUMS
