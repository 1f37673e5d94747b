package weft

import (
	"bytes"
	"fmt"

	"github.com/weft/weft/internal/connect"
)

// ReadSecretFile reads a [Config.Secret] as the weft command reads its --secret-file. It leaves out a byte order mark
// at the start and line endings at the end, which editors and echo add, and keeps every other byte. A file that is
// empty, has only white space or is longer than 1 MiB is an error.
func ReadSecretFile(path string) ([]byte, error) {
	content, err := connect.ReadCredential(path)
	if err != nil {
		return nil, fmt.Errorf("weft: read secret: %w", err)
	}
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, fmt.Errorf("weft: read secret: %q is empty, or has only white space", path)
	}
	return bytes.TrimRight(content, "\r\n"), nil
}
