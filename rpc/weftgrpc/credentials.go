package weftgrpc

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// checkAuthority checks the authority that a call option has set against the server's certificate, if it has one.
func (c *clientCall) checkAuthority() error {
	if validator, ok := c.conn.peer.AuthInfo.(credentials.AuthorityValidator); ok {
		if err := validator.ValidateAuthority(c.options.authority); err != nil {
			return status.Errorf(codes.Unavailable, "failed to validate authority %q : %v", c.options.authority, err)
		}
	}
	return nil
}

// credentialMetadata returns what the client's credentials and then the call's own add to a request.
func (c *clientCall) credentialMetadata() (metadata.MD, error) {
	info := credentials.RequestInfo{Method: c.method, AuthInfo: c.conn.peer.AuthInfo}
	ctx := credentials.NewContextWithRequestInfo(c.ctx, info)
	ofClient, ofCall := metadata.MD{}, metadata.MD{}
	for _, creds := range c.client.credentials {
		if err := c.ask(ctx, creds, ofClient, codes.Unauthenticated); err != nil {
			return nil, err
		}
	}
	if creds := c.options.credentials; creds != nil {
		if err := c.ask(ctx, creds, ofCall, codes.Internal); err != nil {
			return nil, err
		}
	}
	md := metadata.Join(ofClient, ofCall)
	return md, checkMetadata(md)
}

// ask sets the metadata of creds in md. An error of theirs that is not a status gets the given code.
func (c *clientCall) ask(ctx context.Context, creds credentials.PerRPCCredentials, md metadata.MD, code codes.Code) error {
	if creds.RequireTransportSecurity() && credentials.CheckSecurityLevel(c.conn.peer.AuthInfo, credentials.PrivacyAndIntegrity) != nil {
		return status.Error(codes.Unauthenticated, "transport: cannot send secure credentials on an insecure connection")
	}
	pairs, err := creds.GetRequestMetadata(ctx, audience(c.request.authority, c.method))
	if err != nil {
		return credentialError(err, code)
	}
	for key, value := range pairs {
		md.Set(key, value)
	}
	return nil
}

// audience is the URI of a method's service.
func audience(authority, method string) string {
	if slash := strings.LastIndexByte(method, '/'); slash >= 0 {
		method = method[:slash]
	}
	return "https://" + strings.TrimSuffix(authority, ":443") + method
}

// credentialError keeps credentials from failing a call with a code that only a service may use.
func credentialError(err error, code codes.Code) error {
	st, ok := status.FromError(err)
	if !ok {
		return status.Errorf(code, "transport: per-RPC creds failed due to error: %v", err)
	}
	switch st.Code() {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.DataLoss:
		return status.Errorf(codes.Internal, "transport: received per-RPC creds error with illegal status: %v", err)
	}
	return err
}
