package skills

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/jsontree"
)

// Update is one move of the watermark.
type Update struct {
	// Patches are the model's, in order.
	Patches [][]byte
	// Exchanges are those that the watermark is passing, for reducers.
	Exchanges []Exchange
	// Secrets must not enter the state. Placeholders such as "none" are ignored.
	Secrets []string
	// MaxBytes, if above 0, lowers the skill's limit.
	MaxBytes int
}

const (
	maxPatchBytes   = 1 << 20
	maxViolations   = 20
	maxViolationLen = 400
	redacted        = "[secret]"
)

// Apply returns the state after u, or why u is rejected as a whole. It changes
// none of its arguments. An empty state stands for the initial one.
func (s *Skill) Apply(ctx context.Context, state []byte, u Update) ([]byte, *contract.Rejection) {
	var found faults
	before, err := s.parseState(state)
	if err != nil {
		found.add(contract.FaultSyntax, err.Error())
		return nil, found.rejection()
	}
	after := before
	for _, patch := range readPatches(u, &found) {
		after = jsontree.Merge(after, patch)
	}
	// In this form one patch, contract.Diff, reproduces the result byte for byte.
	result := jsontree.Merge(before, jsontree.Diff(before, after)).Bytes()
	found.add(contract.FaultSchema, s.schema.Validate(result)...)
	found.add(contract.FaultSize, s.oversize(result, u.MaxBytes)...)
	if rejection := found.rejection(); rejection != nil {
		return nil, rejection
	}
	return result, nil
}

// Validate returns every way in which state breaks the schema or the size limit.
func (s *Skill) Validate(state []byte) []string {
	tree, err := s.parseState(state)
	if err != nil {
		return []string{err.Error()}
	}
	compact := tree.Bytes()
	return append(s.schema.Validate(compact), s.oversize(compact, 0)...)
}

func (s *Skill) parseState(state []byte) (*jsontree.Value, error) {
	if len(state) == 0 {
		state = s.Initial
	}
	return parseObject("the state", state)
}

func parseObject(what string, data []byte) (*jsontree.Value, error) {
	v, err := jsontree.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not valid JSON: %w", what, err)
	}
	if !v.Is(jsontree.Object) {
		return nil, fmt.Errorf("%s must be a JSON object, {...}", what)
	}
	return v, nil
}

func (s *Skill) oversize(state []byte, lowered int) []string {
	limit := s.MaxBytes
	if lowered > 0 {
		limit = min(limit, lowered)
	}
	if len(state) <= limit {
		return nil
	}
	return []string{fmt.Sprintf("the state would be %d bytes, %d over its limit of %d; shorten entries, or delete those no longer needed with null",
		len(state), len(state)-limit, limit)}
}

// readPatches returns the patches that parse. Their secrets are replaced, so
// that no later violation can quote one.
func readPatches(u Update, found *faults) []*jsontree.Value {
	var patches []*jsontree.Value
	for i, text := range u.Patches {
		what := "the patch"
		if len(u.Patches) > 1 {
			what = fmt.Sprintf("patch %d", i+1)
		}
		if len(text) > maxPatchBytes {
			found.add(contract.FaultSize, fmt.Sprintf("%s is %d bytes; send only what changed", what, len(text)))
			continue
		}
		patch, err := parseObject(what, text)
		if err != nil {
			found.add(contract.FaultSyntax, err.Error())
			continue
		}
		patch, places := redact(patch, u.Secrets)
		for _, place := range places {
			found.add(contract.FaultSecret, place+": holds a credential; leave it out, and note only where it is kept")
		}
		patches = append(patches, patch)
	}
	return patches
}

func redact(v *jsontree.Value, secrets []string) (_ *jsontree.Value, places []string) {
	for _, secret := range secrets {
		if isPlaceholder(secret) {
			continue
		}
		var at []string
		v, at = jsontree.Replace(v, secret, redacted)
		places = append(places, at...)
	}
	// A path found for one secret may hold another as a name.
	for i := range places {
		for _, secret := range secrets {
			if !isPlaceholder(secret) {
				places[i] = strings.ReplaceAll(places[i], secret, redacted)
			}
		}
	}
	return v, places
}

// isPlaceholder recognises the keys that people give to servers that need
// none, such as "x" or "anything". Honest notes contain those words.
func isPlaceholder(secret string) bool {
	isWord := !strings.ContainsFunc(secret, func(r rune) bool { return !unicode.IsLetter(r) })
	return len(secret) < 8 || isWord && len(secret) < 16
}

// faults gathers violations, within bounds that keep a repair prompt small.
type faults struct {
	contract.Rejection
	omitted int
}

func (f *faults) add(fault string, violations ...string) {
	for i, violation := range violations {
		if f.Fault == "" {
			f.Fault = fault
		}
		// The first of each batch is kept, so that one kind cannot hide another.
		if i > 0 && len(f.Violations) >= maxViolations || len(f.Violations) >= 2*maxViolations {
			f.omitted++
			continue
		}
		if half := maxViolationLen / 2; len(violation) > maxViolationLen {
			violation = strings.ToValidUTF8(violation[:half]+"…"+violation[len(violation)-half:], "")
		}
		f.Violations = append(f.Violations, violation)
	}
}

func (f *faults) rejection() *contract.Rejection {
	if f.Fault == "" {
		return nil
	}
	if f.omitted > 0 {
		f.Violations = append(f.Violations, fmt.Sprintf("and %d more like these", f.omitted))
	}
	return &f.Rejection
}
