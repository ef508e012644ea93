package wire

import (
	"fmt"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// Bytes alone do not bound what a request costs: three of them make a tool call.
const (
	// MaxMessages bounds a history. A million-token window holds about a tenth of this.
	MaxMessages = 100_000
	// MaxValues bounds the members and elements of a whole request. A message has about ten.
	MaxValues = 2_000_000
	// MaxEntries bounds each list in a message, such as its calls or its parts.
	MaxEntries = 4096
	// MaxTools bounds each list in the preamble.
	MaxTools = 10_000
	// maxFields is several times what any protocol defines.
	maxFields = 1000
)

// TooComplex says which limit a request is beyond.
type TooComplex string

func (e TooComplex) Error() string { return string(e) }

// A history can grow beyond these two, and a shorter one would be served.
var (
	ErrTooManyMessages = tooMany("the request", MaxMessages, "messages")
	ErrTooManyValues   = tooMany("the request", MaxValues, "JSON values")
)

func tooMany(holder string, limit int, things string) error {
	return TooComplex(fmt.Sprintf("%s has more than %d %s", holder, limit, things))
}

func longerThan(list []byte, limit int) bool {
	for range rawjson.Elements(list) {
		if limit--; limit < 0 {
			return true
		}
	}
	return false
}

// checkLists applies MaxEntries to a message, or MaxTools to a field of the preamble.
func checkLists(field string, value []byte) error {
	if longerThan(value, MaxTools) {
		return tooMany(fmt.Sprintf("%q", field), MaxTools, "entries")
	}
	for name, member := range rawjson.Members(value) {
		if longerThan(member, MaxEntries) {
			return tooMany(fmt.Sprintf("a %.40q list in %q", name, field), MaxEntries, "entries")
		}
	}
	return nil
}

// checkReplies applies MaxEntries where each call of a reply is an item of its own.
func checkReplies(messages []compactor.Message) error {
	if len(messages) <= MaxEntries {
		return nil
	}
	items := 0
	for _, m := range messages {
		items++
		if m.Role != compactor.Assistant || !m.Joins {
			items = 0
		}
		if items > MaxEntries {
			return tooMany("a reply in the history", MaxEntries, "calls or other items")
		}
	}
	return nil
}

// A step mostly decodes one message at a time, so the largest decides how much it needs.
const (
	// MessageCopies is how many copies of that message can be alive at once: its
	// text, its canonical form, and a rewritten one.
	MessageCopies = 3
	// heldPerValue is for the lists that last as long as the request, and
	// decodedPerValue for those made of one message.
	heldPerValue    = 48
	decodedPerValue = 160
)

// footprint follows a parse, and stops it before it decodes what it may not.
type footprint struct {
	reserve func(bytes int) error
	// largest is the cost of decoding the dearest message.
	values, largest int
}

// newFootprint allows for the few stages that decode a whole history, such as a
// recall. With a short body they end too soon for many to overlap.
func newFootprint(body []byte, reserve func(bytes int) error) footprint {
	const short = 1 << 20
	return footprint{reserve: reserve, largest: max(0, len(body)-short)}
}

func (f *footprint) bytes() int { return f.values*heldPerValue + f.largest }

// add counts messages, or a field, of which the dearest has the given cost.
func (f *footprint) add(values, cost int) error {
	f.values, f.largest = f.values+values, max(f.largest, cost)
	if f.values > MaxValues {
		return ErrTooManyValues
	}
	if f.reserve == nil {
		return nil
	}
	return f.reserve(f.bytes())
}

func decodingCost(size, values int) int { return size*MessageCopies + values*decodedPerValue }

// admit checks a value that has not been seen before, and returns how many it holds.
func (f *footprint) admit(value []byte, shape rawjson.Shape) (values int, err error) {
	values = shape.Values + 1
	if err := f.add(values, decodingCost(len(value), values)); err != nil {
		return 0, err
	}
	end, err := rawjson.Validate(value)
	if err == nil && end != len(value) {
		err = errSyntax
	}
	return values, err
}
