package launch

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/proxy"
)

func TestEachVendorGetsItsOwnUpstreamAndKey(t *testing.T) {
	const openAI, anthropic, named = "https://api.openai.com/v1", "https://api.anthropic.com", " /with/route=anthropic"
	for name, c := range map[string]struct {
		upstream, key, inherited, program, want string
		match                                   proxy.Match
	}{
		"defaults":              {want: openAI + "() " + anthropic + "()[]" + named},
		"inherited":             {inherited: "http://gw", want: openAI + "() http://gw()[]" + named},
		"given":                 {upstream: "http://local", key: "k", inherited: "http://gw", want: "http://local(k) ()[] "},
		"OpenAI's given":        {upstream: openAI, key: "k", want: openAI + "(k) " + anthropic + "()[]" + named},
		"a plain key":           {key: "k", want: openAI + "(k) " + anthropic + "()[]" + named},
		"Anthropic's key":       {key: "sk-ant-k", want: openAI + "() " + anthropic + "(sk-ant-k)[]" + named},
		"a key for claude":      {key: "k", program: "claude", want: openAI + "() " + anthropic + "(k)[]" + named},
		"OpenAI's for claude":   {key: "sk-proj-k", program: "claude", want: openAI + "(sk-proj-k) " + anthropic + "()[]" + named},
		"a key for either":      {key: "k", inherited: "http://gw", want: "add --upstream"},
		"the file has models":   {match: proxy.Match{Models: []string{"q*"}}, want: openAI + "() " + anthropic + "()[messages] <nil>"},
		"the file has Messages": {match: proxy.Match{Protocols: []string{"messages"}}, want: openAI + "() ()[] <nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OPENAI_BASE_URL", "")
			t.Setenv("OPENAI_API_BASE", "")
			t.Setenv("ANTHROPIC_BASE_URL", c.inherited)
			s := config.New()
			s.Upstream, s.UpstreamKey = c.upstream, c.key
			s.Routes = map[string]config.Route{"own": {Route: proxy.Route{Match: c.match}}}
			path, err := chooseUpstreams(s, DefaultProvider, cmp.Or(c.program, "python"))
			second := s.Routes[anthropicRoute]
			got := fmt.Sprintf("%s(%s) %s(%s)%v %s%v", s.Upstream, s.UpstreamKey, second.Upstream, second.UpstreamKey, second.Match.Protocols, path, err)
			if !strings.Contains(got, c.want) {
				t.Errorf("want %s, got %s", c.want, got)
			}
		})
	}
}

func TestAVariablesKeyStaysWithItsVendor(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "o")
	t.Setenv("ANTHROPIC_API_KEY", "a")
	for upstream, want := range map[string]string{"http://gw": "oa", provider.OpenAI.BaseURL: "oo", provider.Anthropic.BaseURL: "aa"} {
		if got := InheritedKey(provider.OpenAI, upstream) + InheritedKey(provider.Anthropic, upstream); got != want {
			t.Errorf("%s: want %s, got %s", upstream, want, got)
		}
	}
}
