//go:build deploy

package deploy

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

const apiURL = "https://127.0.0.1:6443"

var chart = filepath.Join(rig.Root, "charts", "stateproxy")

// requireOwnNetwork guards the fixed ports and the wildcard listeners that these tests use.
func requireOwnNetwork(t *testing.T) {
	t.Helper()
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatal("this test needs a network of its own; run it through `make test-chart`")
		}
	}
}

// apiServer is a control plane with no controllers and no nodes.
type apiServer struct {
	client     *http.Client
	token, dir string
}

func startAPIServer(t *testing.T) *apiServer {
	t.Helper()
	requireOwnNetwork(t)
	certificate := rig.NewCertificate(t)
	s := &apiServer{client: certificate.Client, token: rand.Text(), dir: t.TempDir()}
	file := func(name, text string) string { return rig.WriteFile(t, filepath.Join(s.dir, name), text) }
	cert, key := file("cert.pem", certificate.PEM), file("key.pem", certificate.KeyPEM)
	file("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, apiURL, cert, s.token))

	rig.Start(t, exec.Command("etcd", "--data-dir", filepath.Join(s.dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380"))
	server := rig.Start(t, exec.Command("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file", cert, "--tls-private-key-file", key, "--token-auth-file", file("tokens.csv", s.token+",test,test,system:masters\n"),
		"--service-account-issuer", apiURL, "--service-account-key-file", cert, "--service-account-signing-key-file", key))
	server.Await("the API server", func() bool { return listening("6443") && s.call(t, "/readyz", "").StatusCode == http.StatusOK })
	return s
}

func listening(port string) bool {
	connection, err := net.Dial("tcp", "127.0.0.1:"+port)
	return err == nil && connection.Close() == nil
}

func (s *apiServer) call(t *testing.T, path, body string) rig.Answer {
	t.Helper()
	return rig.Fetch(t, s.client, apiURL+path, body, "Authorization", "Bearer "+s.token, "Content-Type", "application/json")
}

func (s *apiServer) must(t *testing.T, path, body string) gjson.Result {
	t.Helper()
	answer := s.call(t, path, body)
	if answer.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s: %s", path, answer.Text)
	}
	return gjson.Parse(answer.Text)
}

// namespace enforces the restricted Pod Security profile.
type namespace struct {
	*apiServer
	t    *testing.T
	name string
}

func (s *apiServer) namespace(t *testing.T, name string) namespace {
	t.Helper()
	n := namespace{s, t, name}
	s.must(t, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, name))
	s.must(t, n.path("serviceaccounts"), `{"metadata": {"name": "default"}}`)
	return n
}

// groups has every kind that the chart makes.
var groups = map[string]string{
	"configmaps": "api/v1", "secrets": "api/v1", "services": "api/v1", "serviceaccounts": "api/v1", "pods": "api/v1",
	"deployments": "apis/apps/v1", "statefulsets": "apis/apps/v1", "poddisruptionbudgets": "apis/policy/v1",
	"horizontalpodautoscalers": "apis/autoscaling/v2", "networkpolicies": "apis/networking.k8s.io/v1",
	"servicemonitors": "apis/monitoring.coreos.com/v1", "prometheusrules": "apis/monitoring.coreos.com/v1",
}

func (n namespace) path(kind string) string {
	return "/" + groups[kind] + "/namespaces/" + n.name + "/" + kind
}

func (n namespace) get(kind, name string) gjson.Result {
	n.t.Helper()
	return n.must(n.t, n.path(kind)+"/"+name, "")
}

// create makes a Secret or a ConfigMap.
func (n namespace) create(kind, name string, entries map[string]string) {
	n.t.Helper()
	field := map[string]string{"secrets": "stringData", "configmaps": "data"}[kind]
	body, _ := json.Marshal(map[string]any{"metadata": map[string]string{"name": name}, field: entries})
	n.must(n.t, n.path(kind), string(body))
}

// tryPod asks whether a pod would be admitted. The profile is enforced on pods
// alone, so a Deployment that breaks it installs without an error.
func (n namespace) tryPod(spec string) rig.Answer {
	n.t.Helper()
	return n.call(n.t, n.path("pods")+"?dryRun=All&fieldValidation=Strict", `{"metadata": {"name": "trial"}, "spec": `+spec+`}`)
}

func (n namespace) helmCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("helm", append(args, "--namespace", n.name)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "KUBECONFIG=" + filepath.Join(n.dir, "kubeconfig")}
	return cmd
}

func (n namespace) helm(args ...string) string {
	n.t.Helper()
	return rig.Run(n.t, n.helmCommand(args...))
}

// uninstall fails if the release leaves anything behind.
func (n namespace) uninstall(release string) {
	n.t.Helper()
	n.helm("uninstall", release)
	for kind := range groups {
		if left := n.must(n.t, n.path(kind)+"?labelSelector=app.kubernetes.io/name=stateproxy", "").Get("items.#.metadata.name"); len(left.Array()) > 0 {
			n.t.Errorf("%s left behind: %s", kind, left)
		}
	}
}

// defineMonitoringKind installs a stand-in for the Prometheus Operator's definition, which accepts any fields.
func (s *apiServer) defineMonitoringKind(t *testing.T, kind string) {
	t.Helper()
	plural := strings.ToLower(kind) + "s"
	s.must(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{
		"metadata": {"name": "`+plural+`.monitoring.coreos.com"},
		"spec": {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"plural": "`+plural+`", "kind": "`+kind+`"},
			"versions": [{"name": "v1", "served": true, "storage": true,
				"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`)
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
