//go:build deploy

package deploy

import (
	"crypto/tls"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

// builder is buildah with a storage of its own. It pulls nothing.
type builder struct {
	t   *testing.T
	dir string
}

func (b builder) command(args ...string) *exec.Cmd {
	storage := []string{"--storage-driver=vfs", "--root", filepath.Join(b.dir, "root"), "--runroot", filepath.Join(b.dir, "run")}
	cmd := exec.Command("buildah", append(storage, args...)...)
	cmd.Env = append(os.Environ(), "BUILDAH_ISOLATION=chroot")
	return cmd
}

func (b builder) run(args ...string) string {
	b.t.Helper()
	return strings.TrimSpace(rig.Run(b.t, b.command(args...)))
}

// standIn makes an image "golang-stand-in" from this machine's shell and the
// given roots, and returns the flags that lend it this machine's Go and caches.
func (b builder) standIn(roots string) (volumes []string) {
	b.t.Helper()
	files := b.t.TempDir()
	for _, program := range []string{"/bin/sh", "/bin/mkdir"} {
		libraries := regexp.MustCompile(`/\S+`).FindAllString(rig.Run(b.t, exec.Command("ldd", program)), -1)
		rig.Run(b.t, exec.Command("cp", slices.Concat([]string{"--parents", "--dereference", program}, libraries, []string{files})...))
	}
	rig.WriteFile(b.t, filepath.Join(files, "etc/ssl/certs/ca-certificates.crt"), roots)
	rig.WriteFile(b.t, filepath.Join(files, "tmp/.keep"), "")
	container := b.run("from", "scratch")
	b.run("copy", container, files, "/")
	config := []string{"config", "--env=PATH=/GOROOT/bin:/bin", "--env=GOPROXY=off", "--env=GOTOOLCHAIN=local", "--env=GOPATH=/tmp/go"}
	for name, access := range map[string]string{"GOROOT": "ro", "GOMODCACHE": "ro", "GOCACHE": "rw"} {
		config = append(config, "--env="+name+"=/"+name)
		volumes = append(volumes, "--volume="+strings.TrimSpace(rig.Run(b.t, exec.Command("go", "env", name)))+":/"+name+":"+access)
	}
	b.run(append(config, container)...)
	b.run("commit", container, "golang-stand-in")
	return volumes
}

func filesIn(t *testing.T, root string) (paths []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestImage(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this test looks into buildah's storage; run `buildah unshare make test-image`, or run it as root")
	}
	// The upstream's certificate is the only root, so reaching it shows that the roots are in place.
	certificate, upstream := rig.NewCertificate(t), rig.NewUpstream(t)
	upstream.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
	upstream.StartTLS()

	b := builder{t, t.TempDir()}
	b.run(slices.Concat([]string{"bud", "--pull-never", "--tag=stateproxy", "--build-arg=BUILD_IMAGE=golang-stand-in", "--build-arg=VERSION=1.2.3"},
		b.standIn(certificate.PEM), []string{rig.Root})...)
	config := gjson.Get(b.run("inspect", "--type=image", "stateproxy"), "OCIv1.config")
	if config.Get("User").Str != "65532:65532" {
		t.Errorf("the image runs as %s", config.Get("User"))
	}
	container := b.run("from", "--pull-never", "stateproxy")
	root := b.run("mount", container)
	if files := filesIn(t, root); !slices.Equal(files, []string{"etc/ssl/certs/ca-certificates.crt", "usr/local/bin/stateproxy"}) {
		t.Errorf("the image holds %v", files)
	}
	t.Logf("the binary is %.1f MB", float64(len(readFile(t, filepath.Join(root, "usr/local/bin/stateproxy"))))/1e6)
	mustContain(t, b.run("run", container, "stateproxy", "version"), "stateproxy 1.2.3 ")

	// The container shares this machine's network, so it must not listen on every address.
	serve := slices.Concat([]string{"run", "--env=STATEPROXY_LISTEN=127.0.0.1:0", "--env=STATEPROXY_ADMIN_LISTEN=127.0.0.1:0",
		"--env=STATEPROXY_UPSTREAM=" + upstream.URL + "/v1", container}, texts(config.Get("Entrypoint")), texts(config.Get("Cmd")))
	proxy := rig.Ready(rig.Start(t, b.command(serve...)))
	agent := rig.NewAgent("step")
	compact(t, agent, proxy.URL)
	mustContain(t, rig.Fetch(t, http.DefaultClient, proxy.AdminURL+"/api/sessions/"+agent.Session, "").Text, "FACT-")
	mustContain(t, proxy.Log(), "/data/stateproxy/store.db")
	// The user can write only where it owns a folder, so a working store shows that a read-only root will do.
	if owned := rig.Run(t, exec.Command("find", root, "-type", "d", "(", "-uid", "65532", "-o", "-perm", "-o+w", ")", "-printf", "%P ")); owned != "data " {
		t.Errorf("the user can write to %s", owned)
	}
	proxy.Terminate()
	proxy.ExitCode()
}
