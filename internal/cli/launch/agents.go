package launch

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// DefaultProvider is what opencode, Codex and pi call their OpenAI provider.
const DefaultProvider = "openai"

func programName(cmd *exec.Cmd) string {
	program := strings.ToLower(filepath.Base(cmd.Args[0]))
	return strings.TrimSuffix(program, filepath.Ext(program))
}

// redirect points cmd at the proxy. Files that this needs go in the folder scratch.
func redirect(cmd *exec.Cmd, baseURL, anthropicURL, provider, scratch string) error {
	cmd.Env = append(os.Environ(), "OPENAI_BASE_URL="+baseURL, "ANTHROPIC_BASE_URL="+anthropicURL)
	// LangChain prefers this older name.
	if os.Getenv("OPENAI_API_BASE") != "" {
		cmd.Env = append(cmd.Env, "OPENAI_API_BASE="+baseURL)
	}
	cmd.Env = append(cmd.Env, bypassWebProxy(baseURL)...)

	switch programName(cmd) {
	case "opencode":
		content, err := opencodeConfig(os.Getenv("OPENCODE_CONFIG_CONTENT"), baseURL, provider)
		cmd.Env = append(cmd.Env, "OPENCODE_CONFIG_CONTENT="+content)
		return err
	case "codex":
		cmd.Args = codexArguments(cmd.Args, baseURL, provider)
	case "pi":
		extension := filepath.Join(scratch, "stateproxy.js")
		cmd.Args = slices.Insert(cmd.Args, 1, "--extension", extension)
		source := fmt.Sprintf("export default (pi) => { pi.registerProvider(%s, { baseUrl: %s }); };\n", rawjson.Quote(provider), rawjson.Quote(baseURL))
		return os.WriteFile(extension, []byte(source), 0o600)
	}
	return nil
}

// bypassWebProxy keeps an agent from asking a company's proxy for our loopback address.
func bypassWebProxy(baseURL string) []string {
	u, err := url.Parse(baseURL)
	set := func(name string) bool { return os.Getenv(name)+os.Getenv(strings.ToLower(name)) != "" }
	if err != nil || !slices.ContainsFunc([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, set) {
		return nil
	}
	hosts := cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))
	if hosts == "*" {
		return nil
	}
	hosts = strings.TrimPrefix(hosts+","+u.Hostname(), ",")
	return []string{"NO_PROXY=" + hosts, "no_proxy=" + hosts}
}

// opencodeConfig adds to the inline config, which opencode merges over its files.
func opencodeConfig(existing, baseURL, provider string) (string, error) {
	content := []byte(cmp.Or(strings.TrimSpace(existing), "{}"))
	if !rawjson.Valid(content) || !rawjson.IsObject(content) {
		return "", errors.New("OPENCODE_CONFIG_CONTENT is not a plain JSON object, so the proxy's address cannot be added; remove any comments from it")
	}
	return string(rawjson.Update(content, func([]byte) []byte { return rawjson.Quote(baseURL) }, "provider", provider, "options", "baseURL")), nil
}

// codexArguments puts the setting beside the user's last -c, if there is one,
// because a subcommand's -c options may replace those before it.
func codexArguments(args []string, baseURL, provider string) []string {
	key := "openai_base_url"
	if provider != DefaultProvider {
		key = "model_providers." + provider + ".base_url"
	}
	at := 1
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if i > 0 && (strings.HasPrefix(arg, "-c") || strings.HasPrefix(arg, "--config")) {
			at = i
		}
	}
	return slices.Insert(args, at, "-c", key+"="+string(rawjson.Quote(baseURL)))
}
