package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/proxy"
)

// DryRun makes the checks of Start, but opens no port, store or connection and
// writes no file. It returns the configuration, and logs what Start would warn of.
func DryRun(settings *config.Settings, log *slog.Logger) (proxy.Config, error) {
	c, _, err := configure(settings)
	if err != nil {
		return c, err
	}
	c.Logger, c.CaptureDir = log, ""
	built, err := proxy.New(c)
	if err != nil {
		return c, err
	}
	err = errors.Join(
		built.Close(context.Background()),
		storage.Check(settings.Store, settings.TTL),
		checkListener("listen", settings.Listen, settings.TLSCert, settings.TLSKey),
		checkLoop(c, settings.Listen),
	)
	if adminEnabled(settings) {
		err = errors.Join(err, checkListener("admin-listen", settings.AdminListen, settings.AdminTLSCert, settings.AdminTLSKey))
	}
	return c, err
}

func checkListener(flag, address, certFile, keyFile string) error {
	_, port, _ := net.SplitHostPort(address) // configure has checked the form
	if _, err := net.LookupPort("tcp", port); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	_, err := loadTLS(flag, certFile, keyFile)
	return err
}
