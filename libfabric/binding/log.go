//go:build linux && libfabric

package main

// #include "binding.h"
import "C"

import (
	"context"
	"log/slog"
	"unsafe"

	"github.com/weft/weft/libfabric/internal/provider"
)

// logger writes to libfabric's log. The text handler quotes what could control a terminal.
var logger = slog.New(logHandler{textHandler(C.FI_LOG_WARN), textHandler(C.FI_LOG_INFO)})

func logAlways(message string, err error) {
	logger.Log(context.Background(), provider.LevelAlways, message, "err", err)
}

// A logLevel is one of libfabric's, as an io.Writer of lines.
type logLevel C.enum_fi_log_level

func (l logLevel) Write(line []byte) (int, error) {
	text := C.CString(string(line))
	defer C.free(unsafe.Pointer(text))
	C.weft_log(C.enum_fi_log_level(l), text)
	return len(line), nil
}

func textHandler(l logLevel) slog.Handler {
	return slog.NewTextHandler(l, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey { // libfabric adds its own
			return slog.Attr{}
		}
		return a
	}})
}

type logHandler struct{ warn, info slog.Handler }

func (logHandler) Enabled(_ context.Context, level slog.Level) bool {
	theirs := C.enum_fi_log_level(C.FI_LOG_INFO)
	if level >= slog.LevelWarn {
		theirs = C.FI_LOG_WARN
	}
	return level >= provider.LevelAlways || C.fi_log_enabled(C.weft_provider, theirs, C.FI_LOG_CORE) != 0
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn {
		return h.warn.Handle(ctx, r)
	}
	return h.info.Handle(ctx, r)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.warn.WithAttrs(attrs), h.info.WithAttrs(attrs)}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.warn.WithGroup(name), h.info.WithGroup(name)}
}
