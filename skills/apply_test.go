package skills

import (
	"fmt"
	"strings"
	"testing"
)

func TestPatchesMergeInOrderAndOnlyTheResultMustBeValid(t *testing.T) {
	s := get(t, "")
	accepts(t, s, "", Update{}, `{}`)
	accepts(t, s, `{"next":"a","facts":{"x":"1"}}`, Update{Patches: patches(`{"goal":5,"facts":{"y":"2"}}`, `{"goal":"g","facts":{"x":null}}`)},
		`{"next":"a","facts":{"y":"2"},"goal":"g"}`)
	accepts(t, s, `{"goal":"a","next":"b"}`, Update{Patches: patches(`{"goal":null}`, `{"goal":"c"}`)}, `{"goal":"c","next":"b"}`)
}

func TestEveryViolationIsReportedTogether(t *testing.T) {
	u := Update{Patches: patches(`{"goal":`, `null`, `{"plan":["a"],"notes":"x","facts":{"a/b":1}}`), MaxBytes: 30}
	rejects(t, get(t, ""), `{}`, u, "syntax", "patch 1 is not valid JSON", "patch 2 must be a JSON object",
		`facts."a/b": must be string, not integer`, "notes: the schema has no such field", "plan: must be object, not array", "44 bytes, 14 over its limit of 30")
}

func TestSizeLimitCanOnlyBeLowered(t *testing.T) {
	s, goal := get(t, ""), func(size int) string { return `{"goal":"` + strings.Repeat("x", size-11) + `"}` }
	accepts(t, s, "", Update{Patches: patches(goal(12000))}, goal(12000))
	rejects(t, s, "", Update{Patches: patches(goal(12001)), MaxBytes: 50000}, "size", "1 over its limit of 12000")
	rejects(t, s, "", Update{Patches: patches(goal(2 << 20))}, "size", "send only what changed")
}

func TestViolationsAreBounded(t *testing.T) {
	var fields []string
	for i := range 100 {
		fields = append(fields, fmt.Sprintf(`"%s%d":1`, strings.Repeat("é", 500), i))
	}
	_, rejection := get(t, "").Apply(t.Context(), nil, Update{Patches: patches("{" + strings.Join(fields, ",") + "}")})
	if text := rejection.Error(); len(text) > 10000 || !strings.Contains(text, "over its limit") || !strings.HasSuffix(text, "and 80 more like these") {
		t.Errorf("%d bytes: %s", len(text), text)
	}
}

func TestSecretsAreRefusedAndNeverQuoted(t *testing.T) {
	const key = "sk-live-0123456789"
	s := get(t, "")
	for patch, fault := range map[string]string{
		`{"facts":{"key":"Bearer ` + key + `"}}`: "secret",
		`{"goal":"\u0073k-live-0123456789"}`:     "secret",
		`{"` + key + `":["` + key + `"]}`:        "secret",
		`{"` + key + `":{"a":oops}}`:             "syntax",
	} {
		_, rejection := s.Apply(t.Context(), nil, Update{Patches: patches(patch), Secrets: []string{key}})
		if rejection == nil || rejection.Fault != fault || strings.Contains(rejection.Error(), "0123") {
			t.Errorf("%s: %v", patch, rejection)
		}
	}
	accepts(t, s, "", Update{Patches: patches(`{"goal":"fix anything"}`), Secrets: []string{"", "x", "anything"}}, `{"goal":"fix anything"}`)

	copier := files{"state.yaml": "reducers: [{field: a, set: $result}, {field: b, set: $args}]"}.load(t)
	u := Update{Exchanges: []Exchange{called("env", `"\u0073k-live-0123456789"`, "KEY="+key)}, Secrets: []string{key}}
	accepts(t, copier, "", u, `{"a":"KEY=[secret]","b":"[secret]"}`)
}

func TestImmutableFields(t *testing.T) {
	s, state := orderDesk(t), `{"customer":"Ana","promises":{"a":"call"}}`
	accepts(t, s, "", Update{Patches: patches(state)}, state)
	accepts(t, s, state, Update{Patches: patches(`{"customer":"Ana","promises":{"b":"mail"}}`)}, `{"customer":"Ana","promises":{"a":"call","b":"mail"}}`)
	rejects(t, s, state, Update{Patches: patches(`{"customer":"Bo","promises":null}`)}, "immutable", "customer: cannot", "promises.a: cannot")
}

func TestWipeGuard(t *testing.T) {
	s, state := orderDesk(t), `{"notes":{"a":"1","b":"2","c":"3","d":"4","e":"5"}}`
	rejects(t, s, state, Update{Patches: patches(`{"notes":null}`)}, "wipe", "deletes 5 of the state's 5")
	rejects(t, s, state, Update{Patches: patches(`{"notes":{"a":null,"b":null}}`, `{"notes":{"c":null,"d":null}}`)}, "wipe", "deletes 4")
	accepts(t, s, state, Update{Patches: patches(`{"notes":{"a":null,"b":null,"c":null,"d":"x"}}`)}, `{"notes":{"d":"x","e":"5"}}`)
	accepts(t, s, state, Update{Patches: patches(`{"notes":null}`), Exchanges: make([]Exchange, 2)}, `{}`)

	list := files{"state.yaml": "wipe: {entries: 1, share: 0.5}"}.load(t)
	accepts(t, list, `{"a":[1,2,3,4]}`, Update{Patches: patches(`{"a":[1,2]}`)}, `{"a":[1,2]}`)
	rejects(t, list, `{"a":[1,2,3,4]}`, Update{Patches: patches(`{"a":[5]}`)}, "wipe", "deletes 3")
}
