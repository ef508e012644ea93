//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

// testMonitoring gives promtool the rules and the dashboard's queries as the API server holds them.
func testMonitoring(t *testing.T, n namespace) {
	n.helm("install", "stateproxy", chart, "--set", "upstream=http://127.0.0.1:9/v1,prometheusRule.enabled=true,dashboard.enabled=true")
	folder := t.TempDir()
	write := func(name, text string) string { return rig.WriteFile(t, filepath.Join(folder, name), text) }
	promtool := func(args ...string) { rig.Run(t, exec.CommandContext(t.Context(), "promtool", args...)) }

	promtool("check", "rules", chart+"/files/alerts.yaml", write("rules.yaml", n.get("prometheusrules", "stateproxy").Get("spec").Raw))
	service := n.get("services", "stateproxy-admin").Get("metadata.name").Str
	cases := strings.ReplaceAll(readFile(t, "testdata/alerts.yaml"), "RELEASE", `namespace="`+n.name+`",service="`+service+`"`)
	promtool("test", "rules", write("cases.yaml", cases))

	dashboard := n.get("configmaps", "stateproxy-dashboard")
	mustContain(t, dashboard.Get("metadata.labels").Raw, "grafana_dashboard")
	variables := strings.NewReplacer("$__rate_interval", "5m", "$__range", "1d")
	var rules []map[string]string
	for _, query := range texts(dashboard.Get(`data.stateproxy\.json|@fromstr|panels.#.targets.#.expr|@flatten`)) {
		rules = append(rules, map[string]string{"record": fmt.Sprint("query", len(rules)), "expr": variables.Replace(query)})
	}
	queries, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	if err != nil || len(rules) == 0 {
		t.Fatalf("%d queries: %v", len(rules), err)
	}
	promtool("check", "rules", write("queries.yaml", string(queries)))
}
