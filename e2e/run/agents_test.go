//go:build agents && linux

package run

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestRealAgents takes the programs that make test-agents installs.
func TestRealAgents(t *testing.T) {
	interfaces, _ := net.Interfaces()
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		t.Fatal("third-party agents must run without a network; use make test-run-agents")
	}
	tools, _ := filepath.Abs("../../.tools")
	// Where a provider has an address of its own, nothing listens there.
	const nowhere = "http://127.0.0.1:9/v1"
	const codexQuiet = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\nfeatures.plugins = false\n"
	for _, c := range []struct{ provider, command, file, content string }{
		{"openai", "opencode run --pure --model openai/gpt-5", ".config/opencode/opencode.json", `{"share":"disabled"}`},
		{"mine", "opencode run --pure --model mine/m", ".config/opencode/opencode.json",
			`{"share":"disabled","provider":{"mine":{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":"` + nowhere + `"},"models":{"m":{}}}}}`},
		{"openai", "codex exec --skip-git-repo-check -c model=m", ".codex/config.toml", codexQuiet},
		{"mine", "codex exec --skip-git-repo-check", ".codex/config.toml",
			codexQuiet + "model_provider = 'mine'\n[model_providers.mine]\nname = 'mine'\nbase_url = '" + nowhere + "'\n"},
		{"openai", "pi --provider openai --model gpt-5 --print", ".pi/agent/models.json", `{"providers":{}}`},
		{"mine", "pi --provider mine --model m --print", ".pi/agent/models.json",
			`{"providers":{"mine":{"baseUrl":"` + nowhere + `","api":"openai-completions","apiKey":"dummy","models":[{"id":"m"}]}}}`},
	} {
		args := strings.Fields(c.command)
		t.Run(args[0]+"/"+c.provider, func(t *testing.T) {
			u := newUser(t)
			file := filepath.Join(u.home, c.file)
			u.want(os.MkdirAll(filepath.Dir(file), 0o700) == nil && os.WriteFile(file, []byte(c.content), 0o600) == nil, "could not write %s", file)
			u.env = append(u.env, "PATH="+tools+"/envs/"+args[0]+"/node_modules/.bin:"+tools+"/bin:/usr/bin:/bin",
				"OPENAI_API_KEY=dummy", "CODEX_API_KEY=dummy", "DO_NOT_TRACK=1", "PI_OFFLINE=1", "PI_SKIP_VERSION_CHECK=1", "PI_TELEMETRY=0",
				"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
				"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "npm_config_offline=true")
			stdout, stderr, code := u.run(slices.Concat([]string{"run", "--upstream", u.upstream, "--agent-provider", c.provider, "--"}, args, []string{"Hi."})...)
			u.want(code == 0 && strings.Contains(stdout, "scripted hello") && strings.Contains(stderr, "Saved, net"), "code %d: %s%s", code, stdout, stderr)
		})
	}
}
