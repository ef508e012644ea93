package admin

import (
	"cmp"
	"net/http"

	"github.com/stateproxy/stateproxy/internal/operator"
)

// shadow reads every session, so the console asks for it only where the totals show that there is any.
func (a api) shadow(r *http.Request) (any, error) {
	period, err := periodOf(r)
	if err != nil {
		return nil, err
	}
	report, err := a.Shadow(r.Context(), period, r.URL.Query().Get("route"), r.URL.Query().Get("model"))
	return cmp.Or(report, &operator.ShadowReport{}), err
}
