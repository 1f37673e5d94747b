package weftgrpc

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// isReserved reports whether a key is dropped from a program's metadata, because gRPC's own protocol uses it.
func isReserved(key string) bool {
	switch key {
	case "content-type", "user-agent", "te", "grpc-encoding", "grpc-message", "grpc-message-type", "grpc-status", "grpc-timeout":
		return true
	}
	return strings.HasPrefix(key, ":")
}

func isBinary(key string) bool { return strings.HasSuffix(key, "-bin") }

func illegalInKey(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

func unprintable(r rune) bool { return r < ' ' || r > '~' }

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// checkMetadata checks what a program wants to send. Its errors have grpc-go's texts.
func checkMetadata(md metadata.MD) error {
	for key, values := range md {
		if key == "" {
			return status.Error(codes.Internal, "there is an empty key in the header")
		}
		if key[0] != ':' && strings.ContainsFunc(key, illegalInKey) {
			return status.Errorf(codes.Internal, "header key %q contains illegal characters not in [0-9a-z-_.]", key)
		}
		for _, value := range values {
			if !isBinary(key) && strings.ContainsFunc(value, unprintable) {
				return status.Errorf(codes.Internal, "header key %q contains value with non-printable ASCII characters", key)
			}
		}
	}
	return nil
}

// checkReceived allows more values than checkMetadata, as HTTP/2 does: gRPC does not check trailers or grpc.SetHeader at the sender.
func checkReceived(key, value string) error {
	if isReserved(key) || strings.ContainsFunc(key, illegalInKey) || !isBinary(key) && strings.ContainsFunc(value, isControl) {
		return status.Errorf(codes.Internal, "weftgrpc: the metadata with the key %.100q is not valid", key)
	}
	return nil
}

// withContentType may change md, which may be nil.
func withContentType(md metadata.MD, subtype string) metadata.MD {
	if md == nil {
		md = metadata.MD{}
	}
	contentType := "application/grpc"
	if subtype != "" {
		contentType += "+" + subtype
	}
	md["content-type"] = []string{contentType}
	return md
}
