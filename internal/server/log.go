package server

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/server/config"
)

// NewLogger writes to w in the form and from the level that the settings ask for.
func NewLogger(w io.Writer, s *config.Settings) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.LogLevel)) // the flag accepts only valid ones
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level}))
	}
	out := &lineWriter{w: w}
	attributesOnly := func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && (a.Key == slog.LevelKey || a.Key == slog.MessageKey || a.Key == slog.TimeKey) {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(lineHandler{slog.NewTextHandler(&out.line, &slog.HandlerOptions{Level: level, ReplaceAttr: attributesOnly}), out})
}

// lineHandler leads with the message as a sentence. slog's text handler writes
// the attributes after it, and quotes them.
type lineHandler struct {
	slog.Handler
	out *lineWriter
}

type lineWriter struct {
	mu   sync.Mutex
	w    io.Writer
	line bytes.Buffer
}

func (h lineHandler) Handle(ctx context.Context, r slog.Record) error {
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	line := &h.out.line
	line.Reset()
	line.Write(r.Time.AppendFormat(line.AvailableBuffer(), "2006-01-02 15:04:05 "))
	line.WriteString(r.Level.String() + " " + display.Text(r.Message))
	if r.NumAttrs() > 0 {
		line.WriteString("  ")
	}
	if err := h.Handler.Handle(ctx, r); err != nil {
		return err
	}
	_, err := line.WriteTo(h.out.w)
	return err
}

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return lineHandler{h.Handler.WithAttrs(attrs), h.out}
}

func (h lineHandler) WithGroup(name string) slog.Handler {
	return lineHandler{h.Handler.WithGroup(name), h.out}
}
