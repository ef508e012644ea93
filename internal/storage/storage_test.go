package storage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, address string) Backend {
	t.Helper()
	backend, err := Open(address, 0)
	must(t, err)
	t.Cleanup(func() { _ = backend.Close() })
	return backend
}

func TestDefaultIsAFileInTheStateFolder(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("XDG_STATE_HOME", folder)
	must(t, open(t, "").SetPaused(t.Context(), "a", true))
	path := filepath.Join(folder, "stateproxy", "store.db")
	if paused, err := open(t, path).Paused(t.Context()); err != nil || len(paused) != 1 || Describe("") != path {
		t.Errorf("%s holds %q: %v", Describe(""), paused, err)
	}
}

// Open does not connect, so no address here is dialled.
func TestMalformedAddressGivesTheFixAndNoPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for address, fix := range map[string]string{
		"redis://":                                     "HOST",
		"redis://:hunter2@127.0.0.1:port":              "HOST",
		"redis://:hunter2@127.0.0.1:99999":             "1 to 65535",
		"redis://:hunter2@127.0.0.1/zero":              "database number",
		"redis://me:12/hunter2@127.0.0.1":              "percent-encode",
		"redis://me:12?hunter2@127.0.0.1":              "percent-encode",
		"redis://me:12#hunter2@127.0.0.1":              "percent-encode",
		"redis://:hunter2%@127.0.0.1":                  "percent-encode",
		"redis://hunter2@127.0.0.1":                    ":PASSWORD@",
		"redis://127.0.0.1?password=hunter2":           "password_file",
		"redis://127.0.0.1?password_file=absent":       "password_file",
		"redis://127.0.0.1?addr=127.0.0.1:1":           "cluster=true",
		"redis://127.0.0.1/1?cluster=true":             "database 0",
		"redis://127.0.0.1?cluster=true&master_name=m": "both",
		"redis://127.0.0.1?timeout=1":                  "2s",
		"redis://127.0.0.1?ca_file=ca.pem":             "rediss://",
		"rediss://127.0.0.1?ca_file=absent":            "ca_file",
		"rediss://127.0.0.1?cert_file=absent":          "give both",
		"redis:/:hunter2@127.0.0.1":                    "redis://HOST:PORT",
		"postgres://me:hunter2@127.0.0.1/db":           "redis://HOST:PORT",
		"me:hunter2@localhost":                         "redis://HOST:PORT",
		"localhost:6379":                               "redis://HOST:PORT",
		".":                                            "name a file",
	} {
		backend, err := Open(address, 0)
		if backend != nil || err == nil || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error()+Describe(address), "hunter2") {
			t.Errorf("%s, described as %s, gave %v; want %q", address, Describe(address), err, fix)
		}
	}
	if created, _ := os.ReadDir("."); len(created) > 0 {
		t.Errorf("a malformed address created %v", created)
	}
}

func TestDescribeKeepsWhatTellsStoresApart(t *testing.T) {
	got := Describe("rediss://me:hunter2@127.0.0.1:1/2?master_name=main&sentinel_password=hunter2")
	if want := "rediss://127.0.0.1:1/2?master_name=main"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
