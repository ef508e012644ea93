package proxy

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/stateproxy/stateproxy/internal/wire"
)

const (
	headerTeam   = headerPrefix + "Team"
	maxTeamLabel = 64
)

// readTeam prefers the gateway's header, so that a caller cannot book its spend to another team.
func readTeam(header http.Header, gatewayHeader, fromURL string) (string, *wire.Problem) {
	team := strings.TrimSpace(cmp.Or(header.Get(gatewayHeader), header.Get(headerTeam), fromURL))
	if len(team) > maxTeamLabel || !printableName(team) {
		return "", badRequest("bad_team", "A team's label is at most %d bytes of printable text.", maxTeamLabel)
	}
	return team, nil
}
