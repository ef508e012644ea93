package responses

import "github.com/stateproxy/stateproxy/internal/wire"

// RepeatFields implements wire.Protocol.
func (Protocol) RepeatFields(r *wire.Request) (wire.Fields, bool) {
	if !r.SelfContained() || r.HostsTools() {
		return nil, false
	}
	return wire.Fields{"store": []byte("false")}, true
}
