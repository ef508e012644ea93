package proxy

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/session"
)

const (
	maxSessionName = lineage.MaxName

	// A subagent of Claude Code has its parent's session id, and this beside it.
	headerSubagent = "X-Claude-Code-Agent-Id"
	// A subagent of opencode has a session id of its own, and this beside it.
	headerParent = "X-Parent-Session-Id"
)

// conversationHeaders are how Claude Code, opencode, Codex, pi and Qwen Code name one conversation.
var conversationHeaders = []string{"X-Claude-Code-Session-Id", "Thread-Id", "X-Opencode-Session-Id", "X-Session-Id", "Session-Id", "Session_id"}

// naming is what a request says of its session.
type naming struct {
	// name is the session that the caller named to the proxy, and conversation
	// the header that proves a request to belong to one conversation.
	name, conversation string
	// parent is the session that started this one, if it is a subagent's.
	parent string
}

func readNaming(header http.Header, fromURL string) (naming, *wire.Problem) {
	given := header.Get(headerSession)
	name := cmp.Or(given, fromURL)
	if !printableName(name) {
		return naming{}, badRequest("bad_session", "A session's name is at most %d bytes of printable text.", maxSessionName)
	}
	var own string
	for _, key := range conversationHeaders {
		if value := header.Get(key); own == "" && printableName(value) {
			own = value
		}
	}
	n := naming{name: name, conversation: cmp.Or(given, own)}
	agent, parent := header.Get(headerSubagent), header.Get(headerParent)
	switch {
	case agent != "":
		return n.subagent(agent), nil
	case parent == "" || own == "" || parent == own || !printableName(parent):
	case name != "":
		// The name was given to the whole program, so every subagent sends it too.
		n.name, n.conversation, n.parent = childName(name, own), own, name
	default:
		n.parent = parent
	}
	return n, nil
}

// chosen is the name that the caller has for the session, if it has one.
func (n naming) chosen() string { return cmp.Or(n.name, n.conversation) }

// sessionIDs turns the caller's names into ids that no other tenant has.
func (p *Proxy) sessionIDs(ctx context.Context, c *caller, found *lineage.Found) (id, parent string) {
	id = cmp.Or(p.tracker.Own(ctx, c.tenant, c.chosen(), found), found.Session)
	if id == "" {
		id = lineage.NewSessionID()
	}
	return id, p.tracker.Own(ctx, c.tenant, c.parent, found)
}

func (n naming) subagent(agent string) naming {
	return naming{name: childName(n.name, agent), conversation: childName(n.conversation, agent), parent: cmp.Or(n.name, n.conversation)}
}

// childName is empty if parent is. Otherwise it is a valid name, whatever child holds.
func childName(parent, child string) string {
	if parent == "" {
		return ""
	}
	if name := parent + ":" + child; printableName(name) {
		return name
	}
	digest := session.Sum(parent, child)
	suffix := ":" + hex.EncodeToString(digest[:8])
	return strings.ToValidUTF8(parent[:min(len(parent), maxSessionName-len(suffix))], "") + suffix
}

func printableName(name string) bool {
	return len(name) <= maxSessionName && utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}
