package launch

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stateproxy/stateproxy/internal/storage"
)

// openLog opens path or, if that is empty, a new file beside the default store.
func openLog(path string, life time.Duration) (*os.File, error) {
	if path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, fmt.Errorf("--log-file: %w", err)
		}
		return file, nil
	}
	name := "run-" + time.Now().Format("20060102-150405") + "-*.log"
	store, err := storage.Path("")
	folder := filepath.Join(filepath.Dir(store), "logs")
	if err != nil || os.MkdirAll(folder, 0o700) != nil {
		return os.CreateTemp("", "stateproxy-"+name)
	}
	removeOldLogs(folder, max(life, storage.DefaultTTL))
	return os.CreateTemp(folder, name)
}

func removeOldLogs(folder string, life time.Duration) {
	entries, _ := os.ReadDir(folder) // tidying is optional
	for _, entry := range entries {
		ours, _ := filepath.Match("run-*.log", entry.Name())
		if info, err := entry.Info(); ours && err == nil && time.Since(info.ModTime()) > life {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// divertLibraries takes over the loggers that would write over the agent's screen.
func divertLibraries(log *slog.Logger) {
	slog.SetDefault(log)
	redis.SetLogger(redisLogger{log})
}

type redisLogger struct{ log *slog.Logger }

func (l redisLogger) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}
