package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/stateproxy/stateproxy/proxy"
)

func loadMatch(entry *ast.MappingValueNode) (match proxy.Match, err error) {
	const example = `as in match: {protocols: [chat], models: ["gpt-*"]}`
	conditions, err := entriesOf(entry.Value)
	if err != nil || len(conditions) == 0 {
		return match, at(entry.Key, errors.New("match needs protocols, models or both, "+example))
	}
	lists := map[string]*[]string{"protocols": &match.Protocols, "models": &match.Models}
	for _, condition := range conditions {
		key := keyOf(condition)
		list := lists[key]
		if list == nil {
			return match, at(condition.Key, fmt.Errorf("unknown key %q; match takes protocols and models, %s", key, example))
		}
		values, err := valuesOf(condition.Value)
		// An empty list would match everything, which is the opposite of how it reads.
		if err != nil || len(values) == 0 || condition.Value.Type() == ast.MappingType {
			return match, at(condition.Key, fmt.Errorf("%s: give one or more names, with quotes around any that has a *, %s", key, example))
		}
		for value := range strings.SplitSeq(strings.Join(values, ","), ",") {
			*list = append(*list, strings.TrimSpace(value))
		}
	}
	return match, nil
}
