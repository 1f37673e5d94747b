package weftgrpc

import (
	"cmp"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

// callOptions is what the options of a call ask for before it starts. clientCall.end serves those that return something.
type callOptions struct {
	format
	subtype, compressorName, authority string
	codecName                          string // of a codec that is forced
	credentials                        credentials.PerRPCCredentials
	waitForReady                       bool
}

func (o *callOptions) apply(options []grpc.CallOption) error {
	for _, option := range options {
		switch option := option.(type) {
		case grpc.StaticMethodCallOption, grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
		case grpc.MaxRetryRPCBufferSizeCallOption: // nothing is kept for retries, so every limit is met
		case grpc.FailFastCallOption:
			o.waitForReady = !option.FailFast
		case grpc.MaxRecvMsgSizeCallOption:
			o.maxRecv = option.MaxRecvMsgSize
		case grpc.MaxSendMsgSizeCallOption:
			o.maxSend = option.MaxSendMsgSize
		case grpc.PerRPCCredsCallOption:
			o.credentials = option.Creds
		case grpc.AuthorityOverrideCallOption:
			o.authority = option.Authority
		case grpc.CompressorCallOption:
			o.compressorName = option.CompressorType
		case grpc.ContentSubtypeCallOption:
			o.subtype = option.ContentSubtype
		case grpc.ForceCodecCallOption:
			o.codec, o.codecName = codecV1{option.Codec}, option.Codec.Name()
		case grpc.ForceCodecV2CallOption:
			o.codec, o.codecName = codecV2{option.CodecV2}, option.CodecV2.Name()
		case grpc.CustomCodecCallOption:
			o.codec, o.codecName = codecV1{option.Codec}, ""
		default:
			if !isForInterceptors(option) {
				return status.Errorf(codes.Unimplemented, "weftgrpc: the call option %T is not supported", option)
			}
		}
	}
	return nil
}

// isForInterceptors reports whether an option embeds grpc.EmptyCallOption, which means that it asks nothing of gRPC itself.
func isForInterceptors(option grpc.CallOption) bool {
	t, empty := reflect.TypeOf(option), reflect.TypeFor[grpc.EmptyCallOption]()
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return false
	}
	field, ok := t.FieldByName(empty.Name())
	return t == empty || ok && field.Anonymous
}

// resolve finds the codec and the compressor.
func (o *callOptions) resolve(standard codec) error {
	switch {
	case o.codec != nil:
		o.subtype = cmp.Or(o.subtype, strings.ToLower(o.codecName))
	case o.subtype == "":
		o.codec = standard
	default:
		if o.codec = findCodec(o.subtype); o.codec == nil {
			return status.Errorf(codes.Internal, "no codec registered for content-subtype %s", o.subtype)
		}
	}
	var ok bool
	if o.compressor, ok = findCompressor(o.compressorName); !ok {
		return status.Errorf(codes.Internal, "grpc: Compressor is not installed for requested grpc-encoding %q", o.compressorName)
	}
	return nil
}
