// Package protocols is the one list of the APIs that the proxy speaks. No other
// package names one of them.
package protocols

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/chat"
	"github.com/stateproxy/stateproxy/internal/wire/messages"
	"github.com/stateproxy/stateproxy/internal/wire/responses"
)

// All has the protocols that are easiest to tell apart first. The last is the default.
var All = []wire.Protocol{
	messages.Protocol{},
	responses.Protocol{},
	chat.Protocol{},
}

// Default gives its shape to errors on a path that is no protocol's.
var Default = All[len(All)-1]

// ForPath finds the protocol of a model call.
// Like the other look-ups, it returns nil if nothing matches.
func ForPath(path string) wire.Protocol {
	path = strings.TrimSuffix(path, "/")
	return find(func(p wire.Protocol) bool { return p.Serves(path) })
}

// ForCall is ForPath for side endpoints too. The side is zero for a protocol's own.
func ForCall(path string) (wire.Protocol, wire.Side) {
	for _, p := range All {
		for _, side := range p.Sides() {
			if rest, ok := strings.CutSuffix(strings.TrimSuffix(path, "/"), side.Suffix); ok && p.Serves(rest) {
				return p, side
			}
		}
	}
	return ForPath(path), wire.Side{}
}

// ForRecording tells the protocol of a request body, or of a bare list of messages.
func ForRecording(value []byte) wire.Protocol {
	return find(func(p wire.Protocol) bool { return p.Recognizes(value) })
}

// Named finds a protocol by its name in flags.
func Named(name string) wire.Protocol {
	return find(func(p wire.Protocol) bool { return p.Name() == name })
}

// Names lists the protocols for a message, the default first.
func Names() string {
	var names []string
	for _, p := range slices.Backward(All) {
		names = append(names, p.Name())
	}
	return strings.Join(names, " or ")
}

func find(matches func(wire.Protocol) bool) wire.Protocol {
	if i := slices.IndexFunc(All, matches); i >= 0 {
		return All[i]
	}
	return nil
}
