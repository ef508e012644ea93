package wire_test

import (
	"bytes"
	"testing"

	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/chat"
	"github.com/stateproxy/stateproxy/internal/wire/messages"
	"github.com/stateproxy/stateproxy/internal/wire/responses"
)

func TestOnlyRequestsThatTheProviderCannotActOnAreRepeated(t *testing.T) {
	const refused = ""
	c, r, m := chat.Protocol{}, responses.Protocol{}, messages.Protocol{}
	for _, test := range []struct {
		protocol wire.Protocol
		// item follows the user's message, and want is part of the repeat.
		fields, item, want string
	}{
		{c, `"tools":[{"type":"function","function":{"name":"web_search"}}],"plugins":[]`, "", `"web_search"`},
		{c, `"store":true`, "", `"store":false`},
		{c, `"web_search_options":{}`, "", refused},
		{c, `"model":"openai/gpt-5:online"`, "", refused},
		{c, `"tools":[{"type":"function"},{"type":"unheard_of"}]`, "", refused},
		{c, `"tools":[{"googleSearch":{}}]`, "", refused},
		{r, `"tools":[{"type":"namespace","tools":[{"type":"function"}]}]`, "", `"store":false`},
		{r, `"tools":[{"type":"shell","environment":{"type":"local"}}]`, "", `"store":false`},
		{r, `"tools":[{"type":"shell","environment":{"type":"container_auto"}}]`, "", refused},
		{r, `"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]`, "", refused},
		{r, `"tools":[]`, `,{"type":"additional_tools","tools":[{"type":"web_search"}]}`, refused},
		{r, `"prompt":{"id":"p"}`, "", refused},
		{r, `"conversation":"c"`, "", refused},
		{r, `"background":true`, "", refused},
		{m, `"tools":[{"name":"f"},{"type":"bash_20250124","name":"bash"}]`, "", `"bash"`},
		{m, `"tools":[{"type":"code_execution_20250825"}]`, "", refused},
		{m, `"mcp_servers":[{"name":"s"}]`, "", refused},
		{m, `"safeguards":{}`, "", refused},
		{m, `"tools":[]`, `,{"role":"system","content":[{"type":"tool_addition","tool":{"type":"unheard_of"}}]}`, refused},
		{m, `"tools":[{"name":"g"}]`, `,{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_reference","name":"g"}}]}`, `"tool_addition"`},
	} {
		body := `{"` + test.protocol.List() + `":[{"role":"user","content":"go"}` + test.item + `],` + test.fields + `}`
		request, err := wire.Parse(test.protocol, []byte(body), nil, "")
		if err != nil {
			t.Fatalf("%s: %v", body, err)
		}
		request.Split(0)
		fields, ok := test.protocol.RepeatFields(request)
		if ok != (test.want != refused) {
			t.Errorf("%s: repeated is %v", body, ok)
		}
		repeat := bytes.Join(request.Splice(wire.Edit{Fields: fields}), nil)
		if !bytes.Contains(repeat, []byte(test.want)) {
			t.Errorf("%s: the repeat lacks %s: %s", body, test.want, repeat)
		}
	}
}
