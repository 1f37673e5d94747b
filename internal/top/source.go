// Package top is what weft top does: it fetches the snapshots of a process, and shows what has happened between them.
package top

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weft/weft/internal/snapshot"
)

const (
	fetchTimeout = 10 * time.Second
	// maxSize has room for the longest lists, even if every peer has a long name that is all escapes.
	maxSize       = 128 << 20
	maxErrorWidth = 300
)

// ParseURL returns the URL of a snapshot, given that, a host:port, or the URL of the metrics beside it.
func ParseURL(text string) (*url.URL, error) {
	full := strings.TrimSpace(text)
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is not where a snapshot is served: give the host:port of --metrics, or an http:// or https:// URL", text)
	}
	if u.Hostname() == "" {
		u.Host = net.JoinHostPort("localhost", u.Port())
	}
	if prefix, metrics := strings.CutSuffix(strings.TrimSuffix(u.Path, "/"), "/metrics"); metrics || prefix == "" {
		u.Path, u.RawPath = prefix+snapshot.Path, ""
	}
	return u, nil
}

// fetch returns an error that is fit for a terminal, whatever the server has sent.
func fetch(ctx context.Context, u *url.URL) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("no answer within %v", fetchTimeout))
	defer cancel()
	s, err := get(ctx, u)
	if err == nil {
		return s, nil
	}
	if failure, ok := errors.AsType[*url.Error](err); ok { // it repeats the URL
		err = failure.Err
	}
	return nil, fmt.Errorf("%s: %s", display(u), cut(snapshot.Text(err.Error()), maxErrorWidth))
}

func get(ctx context.Context, u *url.URL) (*snapshot.Snapshot, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	switch code := response.StatusCode; code {
	case http.StatusOK:
		return snapshot.Decode(response.Body, maxSize)
	case http.StatusNotFound:
		return nil, errors.New("404 Not Found: the server has no snapshot there; a program serves one with package metrics")
	default:
		return nil, fmt.Errorf("the server answers %d %s", code, http.StatusText(code))
	}
}

// display leaves out a password.
func display(u *url.URL) string { return snapshot.Text(u.Redacted()) }
