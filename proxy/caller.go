package proxy

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stateproxy/stateproxy/internal/step/downstream"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/step/upstream"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/skills"
)

const (
	headerPrefix  = "X-Stateproxy-"
	headerMode    = headerPrefix + "Mode"
	headerSkill   = headerPrefix + "Skill"
	headerSession = downstream.HeaderSession
	headerRoute   = headerPrefix + "Route"
	headerToken   = headerPrefix + "Token"
	headerVia     = headerPrefix + "Via"

	maxSessionName = 200
)

var (
	credentialHeaders = []string{"Authorization", "Api-Key", "X-Api-Key", "X-Goog-Api-Key"}
	// conversationHeaders are how opencode, Codex, pi and Qwen Code name one conversation.
	conversationHeaders = []string{"Thread-Id", "X-Opencode-Session-Id", "X-Session-Id", "Session-Id", "Session_id"}
)

// caller is who sent a request, and what they asked of the proxy.
type caller struct {
	route *route
	skill *skills.Skill
	mode  Mode
	// forced is set where the request itself chose the mode.
	forced bool

	// name is the session that the caller named to the proxy, and conversation
	// the header that proves a request to belong to one conversation.
	name, conversation string
	tenant             string
	secrets            []string

	endpoint    wire.Endpoint
	path, query string
	// header is what the upstream is sent.
	header http.Header
}

// identify reads the proxy's own headers, or the same settings from a
// /with/name=value,… prefix. Headers win.
func (p *Proxy) identify(r *http.Request, endpoint wire.Endpoint) (*caller, *wire.Problem) {
	c := &caller{endpoint: endpoint, query: r.URL.RawQuery}
	settings, fault := c.readPath(r.URL)
	if fault != nil {
		return nil, fault
	}
	c.tenant, c.secrets = tenantOf(r, p.config.TenantHeader)
	if fault = p.admit(r, c.secrets); fault != nil {
		return nil, fault
	}
	name := cmp.Or(r.Header.Get(headerRoute), settings["route"], defaultRoute)
	if c.route = p.routes[name]; c.route == nil {
		return nil, badRequest("unknown_route", "There is no route %q. Name one of these with %s: %s.",
			name, headerRoute, strings.Join(slices.Sorted(maps.Keys(p.routes)), ", "))
	}
	// A web page must not be able to spend a key that the proxy holds.
	if c.route.UpstreamKey != "" && len(p.config.ClientTokens) == 0 && (r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "") {
		return nil, wire.NewProblem(http.StatusForbidden, "browser_request", "This proxy holds the provider's key, so it serves browsers only with --client-token.")
	}
	var err error
	if c.skill, err = p.config.Skills.Get(cmp.Or(r.Header.Get(headerSkill), settings["skill"], c.route.Skill)); err != nil {
		return nil, badRequest("unknown_skill", "%v", err)
	}
	asked := Mode(cmp.Or(r.Header.Get(headerMode), settings["mode"]))
	if err := asked.check(); err != nil {
		return nil, badRequest("unknown_mode", "%v", err)
	}
	c.mode, c.forced = cmp.Or(asked, c.route.Mode, Mode(c.skill.Mode), ModeAuto), asked != ""
	if fault = c.readSession(r.Header, settings["session"]); fault != nil {
		return nil, fault
	}
	c.header = p.upstreamHeader(r.Header, c.route, endpoint)
	if c.route.UpstreamKey != "" {
		c.secrets = append(c.secrets, c.route.UpstreamKey)
	}
	return c, nil
}

func (c *caller) readPath(u *url.URL) (settings map[string]string, fault *wire.Problem) {
	c.path = u.Path
	if rest, ok := strings.CutPrefix(u.EscapedPath(), "/with/"); ok {
		list, path, _ := strings.Cut(rest, "/")
		c.path, _ = url.PathUnescape("/" + path) // it was unescaped once already
		if !strings.Contains(list, "=") {
			list, _ = url.PathUnescape(list) // some clients escape the separators too
		}
		settings = map[string]string{}
		for setting := range strings.SplitSeq(list, ",") {
			name, escaped, _ := strings.Cut(setting, "=")
			value, err := url.PathUnescape(escaped)
			if err != nil || value == "" || !slices.Contains([]string{"mode", "skill", "session", "route"}, name) {
				return nil, badRequest("bad_setting", "%q in the URL is not a setting. Write /with/mode=step,skill=NAME,session=ID,route=NAME/v1.", setting)
			}
			settings[name] = value
		}
	}
	if slices.Contains(strings.Split(c.path, "/"), "..") {
		return nil, badRequest("bad_path", `The path must not contain "..".`)
	}
	return settings, nil
}

func (c *caller) readSession(header http.Header, fromURL string) *wire.Problem {
	c.conversation = header.Get(headerSession)
	if c.name = cmp.Or(c.conversation, fromURL); c.name != "" && !printableName(c.name) {
		return badRequest("bad_session", "A session's name is at most %d bytes of printable text.", maxSessionName)
	}
	for _, name := range conversationHeaders {
		if value := header.Get(name); c.conversation == "" && printableName(value) {
			c.conversation = value
		}
	}
	return nil
}

func printableName(name string) bool {
	return len(name) <= maxSessionName && utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// tenantOf returns who a request is from, and the credentials that it holds.
func tenantOf(r *http.Request, tenantHeader string) (tenant string, secrets []string) {
	add := func(value string) {
		if scheme, key, found := strings.Cut(value, " "); found && strings.EqualFold(scheme, "Bearer") {
			value = strings.TrimSpace(key)
		}
		if value != "" && !slices.Contains(secrets, value) {
			secrets = append(secrets, value)
		}
	}
	for _, name := range credentialHeaders {
		for _, value := range r.Header[name] {
			add(value)
		}
	}
	add(r.Header.Get(headerToken))
	if strings.Contains(r.URL.RawQuery, "key=") {
		query := r.URL.Query()
		add(query.Get("key"))
		add(query.Get("api-key"))
	}
	if tenantHeader != "" {
		tenant = r.Header.Get(tenantHeader)
	}
	return cmp.Or(tenant, strings.Join(secrets, "\n")), secrets
}

func (p *Proxy) admit(r *http.Request, secrets []string) *wire.Problem {
	if slices.ContainsFunc(r.Header[headerVia], func(via string) bool { return strings.Contains(via, p.id) }) {
		return wire.NewProblem(http.StatusLoopDetected, "upstream_loop", "The upstream leads back to this proxy. Set --upstream to the provider's base URL.")
	}
	if len(p.config.ClientTokens) > 0 && !slices.ContainsFunc(secrets, p.isClientToken) {
		return wire.NewProblem(http.StatusUnauthorized, "invalid_api_key", "This proxy needs its client token, as the API key or in %s.", headerToken)
	}
	return nil
}

func (p *Proxy) isClientToken(secret string) bool {
	given := sha256.Sum256([]byte(secret))
	return slices.ContainsFunc(p.config.ClientTokens, func(token string) bool {
		want := sha256.Sum256([]byte(token))
		return subtle.ConstantTimeCompare(given[:], want[:]) == 1
	})
}

// upstreamHeader is the caller's header without what was meant for the proxy.
func (p *Proxy) upstreamHeader(given http.Header, to *route, endpoint wire.Endpoint) http.Header {
	header := make(http.Header, len(given)+2)
	upstream.CopyEndToEnd(header, given)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, headerPrefix) || name == "Expect" })
	header[headerVia] = append(slices.Clone(given[headerVia]), p.id)
	if header["User-Agent"] == nil {
		header["User-Agent"] = []string{""} // or net/http adds its own
	}
	for _, name := range credentialHeaders {
		if fields := strings.Fields(header.Get(name)); to.UpstreamKey != "" || len(fields) > 0 && p.isClientToken(fields[len(fields)-1]) {
			delete(header, name)
		}
	}
	switch keyHeader := provider.KeyHeader(to.upstream.Hostname(), given); {
	case to.UpstreamKey != "" && keyHeader != "":
		header.Set(keyHeader, to.UpstreamKey)
	case to.UpstreamKey != "" && provider.WantsBearer(to.upstream.Hostname()):
		header.Set("Authorization", "Bearer "+to.UpstreamKey)
	case to.UpstreamKey != "":
		endpoint.Authorize(header, to.UpstreamKey)
	case to.upstream.User != nil && header["Authorization"] == nil:
		password, _ := to.upstream.User.Password()
		(&http.Request{Header: header}).SetBasicAuth(to.upstream.User.Username(), password)
	}
	return header
}
