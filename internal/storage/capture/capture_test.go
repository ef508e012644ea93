package capture

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASessionGrowsWithItsLengthAndReadsBackExactly(t *testing.T) {
	dir := t.TempDir()
	sent := map[string]string{}
	var history, body string
	for i := range 200 {
		history += fmt.Sprintf(`,{"content":%q}`, strings.Repeat(fmt.Sprint("line ", i), 150))
		if i == 100 {
			history = strings.Replace(history, "line 7", "rewritten", 1)
		}
		body = fmt.Sprintf(`{"messages":[{}%s],"tools":[{"name":"t%d"}]}`, history, i/50)
		name, err := Write(dir, "s", []byte(body))
		if err != nil {
			t.Fatal(err)
		}
		sent[name] = body
	}
	for name, want := range sent {
		if got, err := Read(os.DirFS(dir), name); err != nil || string(got) != want {
			t.Fatalf("%s differs: %v", name, err)
		}
	}
	parts, _ := filepath.Glob(filepath.Join(dir, "*", partsFolder, "*"))
	requests, _ := filepath.Glob(filepath.Join(dir, "*", "*.json"))
	var size int64
	for _, file := range append(requests, parts...) {
		info, err := os.Stat(file)
		if err != nil || info.Mode().Perm() != 0o600 {
			t.Fatal(file, info, err)
		}
		size += info.Size()
	}
	t.Logf("%d bytes in %d files; last request %d", size, len(parts)+len(requests), len(body))
	if size > 2*int64(len(body)) {
		t.Error("more than twice the last request")
	}
	for _, file := range parts {
		if err := os.WriteFile(file, []byte("x"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := ReadFile(requests[0]); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("damaged parts gave %v", err)
	}
}
