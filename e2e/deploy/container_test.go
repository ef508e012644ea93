//go:build deploy

package deploy

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stateproxy/stateproxy/e2e/internal/program"
	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

// This file stands in for a kubelet, as far as these pods need one.

// jail runs the binary in a root folder of its own, so that the paths and host
// names that it is given need no rewriting. Each of hosts resolves to loopback.
func jail(t *testing.T, root string, hosts, env, args []string) *exec.Cmd {
	t.Helper()
	binary, err := os.ReadFile(program.Path(t))
	if err == nil {
		err = os.WriteFile(filepath.Join(root, "stateproxy"), binary, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	rig.WriteFile(t, filepath.Join(root, "etc", "hosts"), "127.0.0.1 "+strings.Join(hosts, " ")+"\n")
	cmd := exec.Command("/stateproxy", args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", env, &syscall.SysProcAttr{Chroot: root}
	return cmd
}

func texts(list gjson.Result) (all []string) {
	for _, item := range list.Array() {
		all = append(all, item.String())
	}
	return all
}

// entries reads a Secret or a ConfigMap.
func (n namespace) entries(kind, name string) map[string]string {
	n.t.Helper()
	entries := map[string]string{}
	for key, value := range n.get(kind, name).Get("data").Map() {
		if entries[key] = value.Str; kind == "secrets" {
			decoded, _ := base64.StdEncoding.DecodeString(value.Str) // the API server has checked it
			entries[key] = string(decoded)
		}
	}
	return entries
}

func (n namespace) entry(kind, name, key string) string {
	n.t.Helper()
	value, found := n.entries(kind, name)[key]
	if !found {
		n.t.Fatalf("%s/%s has no entry %s", kind, name, key)
	}
	return value
}

// admit returns a pod's spec with the server's defaults filled in.
func (n namespace) admit(spec gjson.Result) gjson.Result {
	n.t.Helper()
	answer := n.tryPod(spec.Raw)
	if answer.StatusCode != http.StatusCreated {
		n.t.Fatalf("the pod was refused: %s", answer.Text)
	}
	return gjson.Get(answer.Text, "spec")
}

// podOf is the pod that a controller would make.
func (n namespace) podOf(kind, name string) gjson.Result {
	n.t.Helper()
	owner := n.get(kind, name)
	spec := owner.Get("spec.template.spec").Raw
	for _, claim := range texts(owner.Get("spec.volumeClaimTemplates.#.metadata.name")) {
		spec, _ = sjson.Set(spec, "volumes.-1", map[string]any{"name": claim, "persistentVolumeClaim": map[string]string{"claimName": claim}}) // a fixed path
	}
	return n.admit(gjson.Parse(spec))
}

func (n namespace) environment(container gjson.Result) (env []string) {
	n.t.Helper()
	for _, variable := range container.Get("env").Array() {
		value := variable.Get("value").Str
		if secret := variable.Get("valueFrom.secretKeyRef"); secret.Exists() {
			value = n.entry("secrets", secret.Get("name").Str, secret.Get("key").Str)
		}
		if field := variable.Get("valueFrom.resourceFieldRef.resource"); field.Exists() {
			value = container.Get("resources."+field.Str).Str + "B" // a kubelet would write the same size in digits
		}
		env = append(env, variable.Get("name").Str+"="+value)
	}
	return env
}

// mount lays a volume out as a kubelet does: links into a hidden folder.
func (n namespace) mount(volume gjson.Result, dir string) {
	n.t.Helper()
	kind, source := "configmaps", volume.Get("configMap")
	if !source.Exists() {
		kind, source = "secrets", volume.Get("secret")
	}
	name := cmp.Or(source.Get("name").Str, source.Get("secretName").Str)
	files := n.entries(kind, name)
	if items := source.Get("items"); items.Exists() {
		clear(files)
		for _, item := range items.Array() {
			files[item.Get("path").Str] = n.entry(kind, name, item.Get("key").Str)
		}
	}
	for path, text := range files {
		rig.WriteFile(n.t, filepath.Join(dir, "..data", path), text)
		top, _, _ := strings.Cut(path, "/")
		if err := os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)); err != nil && !os.IsExist(err) {
			n.t.Fatal(err)
		}
	}
}

// command is what a pod's container would run. One with a command of its own
// runs this machine's program of that name, with Services' names made loopback.
func (n namespace) command(pod gjson.Result, name string) *exec.Cmd {
	n.t.Helper()
	container, root := pod.Get(`containers.#(name=="`+name+`")`), n.t.TempDir()
	env, args := n.environment(container), append(texts(container.Get("command")), texts(container.Get("args"))...)
	services := texts(n.must(n.t, n.path("services"), "").Get("items.#.metadata.name"))
	if !container.Get("command").Exists() {
		for _, mount := range container.Get("volumeMounts").Array() {
			n.mount(pod.Get(`volumes.#(name=="`+mount.Get("name").Str+`")`), filepath.Join(root, mount.Get("mountPath").Str))
		}
		return jail(n.t, root, services, env, args)
	}
	serviceHost := regexp.MustCompile(`//(` + strings.Join(services, "|") + `)\.` + n.name + `\.svc:`)
	for i := range args {
		for _, variable := range env {
			key, value, _ := strings.Cut(variable, "=")
			args[i] = strings.ReplaceAll(args[i], "$("+key+")", value)
		}
		args[i] = serviceHost.ReplaceAllString(args[i], "//127.0.0.1:")
	}
	cmd := exec.Command(args[0], args[1:]...)
	env = append(env, "HOME="+root)
	cmd.Dir, cmd.Env = root, env
	return cmd
}

func startRedis(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	rig.Start(t, cmd).AwaitLog("Ready to accept connections")
}
