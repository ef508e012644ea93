package admin

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestPauseAndResume(t *testing.T) {
	o := seeded(t)
	o.Routes = []string{"billing"}
	server := serve(t, o)
	crossSite := []string{"Sec-Fetch-Site", "cross-site"}
	for _, c := range []struct {
		method, path, body string
		headers            []string
		status             int
		paused             string
	}{
		{"GET", "/api/pause", "", nil, 405, `[]`},
		{"POST", "/api/pause", "", crossSite, 403, `[]`},
		{"POST", "/api/pause", "", []string{"Origin", "http://127.0.0.1:1"}, 403, `[]`},
		{"POST", "/api/pause?route=biling", "", nil, 400, `[]`},
		{"POST", "/api/pause?rout=billing", "", nil, 400, `[]`},
		{"POST", "/api/pause?route=", "", nil, 400, `[]`},
		{"POST", "/api/pause", `{"rout":"billing"}`, nil, 400, `[]`},
		{"POST", "/api/pause", `route=billing`, nil, 400, `[]`},
		{"POST", "/api/pause", `{"route":"billing"}`, nil, 200, `["billing"]`},
		{"POST", "/api/pause?route=default", "", nil, 200, `["billing","default"]`},
		{"POST", "/api/resume", "", crossSite, 403, `["billing","default"]`},
		{"POST", "/api/resume?route=biling", "", nil, 400, `["billing","default"]`},
		{"POST", "/api/resume?route=billing", "", nil, 200, `["default"]`},
		{"POST", "/api/pause", "{}", nil, 200, `["*","default"]`},
		{"POST", "/api/resume?route=default", "", nil, 409, `["*"]`},
		{"POST", "/api/resume", "", nil, 200, `[]`},
	} {
		status, answer := send(t, server, c.method, c.path, c.body, c.headers...)
		_, now := send(t, server, "GET", "/api/server", "")
		if status != c.status || gjson.Get(now, "paused").Raw != c.paused || status == 200 && !strings.Contains(answer, `"paused":`+c.paused) {
			t.Errorf("%+v: got %d %s, and then %s", c, status, answer, now)
		}
	}
}
