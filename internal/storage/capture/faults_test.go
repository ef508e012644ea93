package capture_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stateproxy/stateproxy/internal/storage/capture"
)

// history is a request whose branch parts from the others after ten messages.
func history(branch, messages int) []byte {
	var list []string
	for n := range messages {
		list = append(list, fmt.Sprintf(`{"role":"user","content":"%d %d%s"}`, min(n/10, 1)*branch, n, strings.Repeat(" dust", 120)))
	}
	return []byte(`{"messages":[` + strings.Join(list, ",") + `]}`)
}

func TestReplicasShareAFolderThroughForksAndRetries(t *testing.T) {
	dir := t.TempDir()
	var replicas sync.WaitGroup
	for replica := range 4 {
		replicas.Go(func() {
			for messages := 1; messages <= 25; messages++ {
				want := history(replica/2, messages)
				name, err := capture.Write(dir, "one session", want)
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := capture.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, want) {
					t.Errorf("replica %d, request %d came back changed: %v", replica, messages, err)
				}
			}
		})
	}
	replicas.Wait()
}

func TestADamagedPartIsNamedAndNeverMisread(t *testing.T) {
	dir := t.TempDir()
	name, err := capture.Write(dir, "s", history(0, 20))
	if err != nil {
		t.Fatal(err)
	}
	parts, _ := filepath.Glob(filepath.Join(dir, "*", ".parts", "*"))
	if err := os.Truncate(parts[0], 3); err != nil {
		t.Fatal(err)
	}
	if _, err := capture.ReadFile(filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), filepath.Base(parts[0])) {
		t.Errorf("got %v, want an error that names the part", err)
	}
}
