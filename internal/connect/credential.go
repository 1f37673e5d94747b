package connect

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// maxCredential bounds the files read, in case one is a device.
const maxCredential = 1 << 20

// ReadCredential returns the content of a file with a secret, a certificate, a key or tokens.
func ReadCredential(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxCredential+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxCredential {
		return nil, fmt.Errorf("%q has more than %d bytes", path, maxCredential)
	}
	return bytes.TrimPrefix(content, []byte("\ufeff")), nil // some editors begin with a byte order mark
}
