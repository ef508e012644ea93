package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
	"github.com/stateproxy/stateproxy/proxy"
)

func TestAListBeyondItsLimitIsRefusedByName(t *testing.T) {
	url := serve(t, proxy.Config{}, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") })
	for _, protocol := range protocols.All {
		body := fmt.Sprintf(`{%q:[{"role":"user","content":[%s{}]}]}`, protocol.List(), strings.Repeat("{},", wire.MaxEntries))
		response, answer := call(t, "POST", url+"/v1"+protocol.Path(), strings.NewReader(body))
		equal(t, "status", response.StatusCode, http.StatusBadRequest)
		contains(t, "message", gjson.Get(answer, "error.message").Str, `a "content" list in "`+protocol.List()+`" has more than 4096 entries`)
	}
}
