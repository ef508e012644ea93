package contract

import (
	"bytes"
	"fmt"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// Merge applies an RFC 7386 merge patch to target and returns compact JSON.
// Key order, numbers and escapes stay as they came. An empty target is an
// absent one. Documents nested more than 64 deep are refused.
func Merge(target, patch []byte) ([]byte, error) {
	var base *jsontree.Value
	if len(target) > 0 {
		var err error
		if base, err = jsontree.Parse(target); err != nil {
			return nil, fmt.Errorf("the state is not valid JSON: %w", err)
		}
	}
	change, err := jsontree.Parse(patch)
	if err != nil {
		return nil, fmt.Errorf("the patch is not valid JSON: %w", err)
	}
	return jsontree.Merge(base, change).Bytes(), nil
}

// Diff returns the smallest patch for which Merge(from, patch) equals to.
//
// A merge patch can neither set a member to null nor move one. States hold no
// null members, so the result is always the same JSON value, and it is the same
// bytes if to came from one merge into from. If either is not JSON, the patch
// is to itself.
func Diff(from, to []byte) []byte {
	before, fromErr := jsontree.Parse(from)
	after, toErr := jsontree.Parse(to)
	if fromErr != nil || toErr != nil {
		return bytes.Clone(to)
	}
	return jsontree.Diff(before, after).Bytes()
}
