package launch

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/proxy"
)

const anthropicRoute = "anthropic"

// InheritedUpstream is the base URL that the environment gives a vendor's SDKs, or "".
func InheritedUpstream(vendor *provider.Vendor) (base string) {
	for _, name := range vendor.BaseVariables {
		base = cmp.Or(base, os.Getenv(name))
	}
	return base
}

// InheritedKey is the environment's key for an upstream that is spoken to in
// vendor's protocol. One vendor's variable never serves the other's own API,
// unless the key in it shows that it belongs there.
func InheritedKey(vendor *provider.Vendor, upstream string) string {
	key, owner := os.Getenv(vendor.KeyVariable), provider.VendorOfURL(upstream)
	if owner == nil || owner == provider.VendorOfKey(key) {
		return key
	}
	return os.Getenv(owner.KeyVariable)
}

func usualUpstream(vendor *provider.Vendor) string {
	return cmp.Or(InheritedUpstream(vendor), vendor.BaseURL)
}

// chooseUpstreams fills in, for each vendor, the upstream that the program would
// have used. It returns the path that goes after the proxy's address in ANTHROPIC_BASE_URL.
func chooseUpstreams(s *config.Settings, agentProvider, program string) (anthropicPath string, err error) {
	main, routed := s.Routes["default"]
	if !routed {
		main = s.Route
	}
	anthropic := main
	anthropic.Upstream, anthropic.Match = usualUpstream(provider.Anthropic), proxy.Match{}
	anthropic.UpstreamKey, anthropic.UpstreamKeyFile = "", ""
	_, inFile := s.Routes[anthropicRoute]
	switch {
	case !routed && s.Upstream == "":
		// One provider's key must never be sent to another.
		if agentProvider != DefaultProvider {
			return "", errors.New("--agent-provider needs --upstream, set to that provider's base URL")
		}
		s.Upstream = usualUpstream(provider.OpenAI)
		if err := placeKey(&s.Route, &anthropic, program); err != nil {
			return "", err
		}
	case !inFile && provider.VendorOfURL(main.Upstream) != provider.OpenAI:
		return "", nil // the upstream that was given serves both
	}
	return addAnthropicRoute(s, anthropic), nil
}

// placeKey gives a key that came without --upstream to the one vendor that it is for.
func placeKey(openAI, anthropic *config.Route, program string) error {
	key, err := config.Secret("upstream-key", openAI.UpstreamKey, openAI.UpstreamKeyFile)
	if err != nil || key == "" {
		return err
	}
	owner := provider.VendorOfKey(key)
	switch {
	case owner != nil:
	case program == "claude":
		owner = provider.Anthropic
	case InheritedUpstream(provider.Anthropic) != "" && InheritedUpstream(provider.OpenAI) == "":
		return errors.New("--upstream-key could be for ANTHROPIC_BASE_URL or for OpenAI; add --upstream to say where it may go")
	}
	if owner != provider.Anthropic {
		return nil
	}
	anthropic.UpstreamKey = key
	if provider.VendorOfURL(openAI.Upstream) != provider.Anthropic {
		openAI.UpstreamKey, openAI.UpstreamKeyFile = "", ""
	}
	return nil
}

// addAnthropicRoute prefers to name the route in the URL, since that holds for
// every path and key. A name would outrank the file's own matches, though.
func addAnthropicRoute(s *config.Settings, anthropic config.Route) (path string) {
	if own, inFile := s.Routes[anthropicRoute]; inFile {
		anthropic = own
	}
	routes := slices.Collect(maps.Values(s.Routes))
	switch {
	case !slices.ContainsFunc(routes, mayTakeMessages):
		path = "/with/route=" + anthropicRoute
	case slices.ContainsFunc(routes, takesAllMessages):
		return ""
	case !mayTakeMessages(anthropic):
		anthropic.Match.Protocols = append(anthropic.Match.Protocols, provider.AnthropicProtocol)
	}
	if s.Routes == nil {
		s.Routes = map[string]config.Route{}
	}
	s.Routes[anthropicRoute] = anthropic
	return path
}

func mayTakeMessages(r config.Route) bool {
	return slices.Contains(r.Match.Protocols, provider.AnthropicProtocol) || len(r.Match.Protocols) == 0 && len(r.Match.Models) > 0
}

func takesAllMessages(r config.Route) bool { return mayTakeMessages(r) && len(r.Match.Models) == 0 }
