package compactor

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/tokenize"
)

// Everything in this file depends on the cut exchanges alone, so that the
// prompt stays the same from one cut to the next.

// Instructions returns the standing instructions among the cut exchanges: the
// newest always, and older ones while the budget lasts. None is carried without
// those that follow it, which may have corrected it.
func (c *Conversation) Instructions(cut int, l Limits) []contract.Quote {
	// Without tools, user messages are the agent's observations.
	usesTools := c.HasTools || anyCalls(c.Messages[:c.End(cut)])
	var quotes []contract.Quote
	budget := l.Standing
	// A system message must not displace the user's latest words, nor the reverse.
	seen, full := map[Role]bool{}, map[Role]bool{}
	for n := cut; n > 0; n-- {
		for _, m := range slices.Backward(c.Exchange(n)) {
			if m.Role != System && (m.Role != User || !usesTools || m.said == session.Hash{}) {
				continue
			}
			if full[m.Role] {
				continue
			}
			own := c.Read(m)
			own.Results = nil
			size := own.Tokens()
			if seen[m.Role] && size > budget {
				full[m.Role] = true
				continue
			}
			if own.Text == "" {
				continue
			}
			seen[m.Role], budget = true, budget-size
			text := Shorten(own.Text, size, max(l.Standing, l.KeepTokens), false)
			quotes = append(quotes, contract.Quote{Exchange: n, Source: string(m.Role), Text: text})
		}
	}
	slices.Reverse(quotes)
	return quotes
}

var pinMark = regexp.MustCompile(`(?i)\bpin: ?#(\d{1,9})`)

// Pins returns, within the budget, the cut results of the named tools and the
// cut exchanges that state pins, newest first in each group.
func (c *Conversation) Pins(cut int, state []byte, tools []string, l Limits) []contract.Quote {
	var quotes []contract.Quote
	budget := l.Pinned
	add := func(q contract.Quote) {
		duplicate := slices.ContainsFunc(quotes, func(kept contract.Quote) bool { return kept.Text == q.Text })
		if size := tokenize.Count(q.Text); size <= budget && !duplicate {
			quotes, budget = append(quotes, q), budget-size
		}
	}
	named := func(tool string) bool { return slices.Contains(tools, tool) }
	for n := cut; n > 0 && len(tools) > 0; n-- {
		if !slices.ContainsFunc(c.Exchange(n), func(m Message) bool { return slices.ContainsFunc(m.tools, named) }) {
			continue
		}
		step := c.Step(n)
		for i, call := range step.Calls {
			if named(call.Name) {
				add(contract.Quote{Exchange: n, Source: resultSource + " of " + call.Name, Text: step.Results[i]})
			}
		}
	}
	budget = min(budget, modelPinTokens)
	for _, n := range slices.Backward(pinnedExchanges(state, cut)) {
		for _, q := range c.Quotes(n) {
			q.Text = Shorten(q.Text, tokenize.Count(q.Text), budget*9/10, false)
			add(q)
		}
	}
	slices.SortStableFunc(quotes, func(a, b contract.Quote) int { return a.Exchange - b.Exchange })
	return quotes
}

// The model's own pins get less room than those that an operator asked for.
const (
	modelPinTokens = 3000
	modelPins      = 4
)

func pinnedExchanges(state []byte, cut int) []int {
	var numbers []int
	for _, match := range pinMark.FindAllSubmatch(state, -1) {
		if n, _ := strconv.Atoi(string(match[1])); n >= 1 && n <= cut {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	return numbers[max(0, len(numbers)-modelPins):]
}

// Index lists the latest cut actions by number, tool and main argument.
func (c *Conversation) Index(cut int, l Limits) []string {
	var lines []string
	for n := cut; n > 0 && n > cut-l.Index && len(lines) < l.Index; n-- {
		for _, m := range slices.Backward(c.Exchange(n)) {
			if m.Role != Assistant || len(m.did) == 0 && c.CallsTools(n) {
				continue
			}
			content := c.Read(m)
			for _, call := range slices.Backward(content.Calls) {
				lines = append(lines, fmt.Sprintf("#%d %s %s", n, call.Name, oneLine(mainArgument(call))))
			}
			if len(content.Calls) == 0 && content.Text != "" {
				lines = append(lines, fmt.Sprintf("#%d %s", n, oneLine(command(content.Text))))
			}
		}
	}
	lines = lines[:min(len(lines), l.Index)]
	slices.Reverse(lines)
	return lines
}

func mainArgument(call Call) string {
	arguments := []byte(call.Arguments)
	for _, name := range []string{"file_path", "filePath", "path", "command", "cmd", "url", "pattern", "query", "id", "name"} {
		if value := rawjson.Text(arguments, name); value != "" {
			return value
		}
	}
	for _, value := range rawjson.Members(arguments) {
		if rawjson.IsString(value) {
			return rawjson.String(value)
		}
	}
	return call.Arguments
}

// command is the action of a text-only agent, which by convention is the last
// fenced block of its reply.
func command(text string) string {
	blocks := strings.Split(text, "```")
	if len(blocks) < 3 {
		return text
	}
	return blocks[len(blocks)-2]
}

func oneLine(text string) string {
	const half = 30
	text = strings.Join(strings.Fields(text[:runeStart(text, min(len(text), 400))]), " ")
	if len(text) <= 2*half {
		return text
	}
	return text[:runeStart(text, half)] + "…" + text[runeStart(text, len(text)-half):]
}

// Shorten cuts the middle out of a text of the given size, leaving about limit tokens.
func Shorten(text string, tokens, limit int, recall bool) string {
	if tokens <= limit {
		return text
	}
	// The ends may be denser than the middle, so the result is measured.
	for half := int(float64(len(text)) * float64(limit) / float64(tokens) / 2); ; half = half * 3 / 4 {
		head, tail := runeStart(text, half), runeStart(text, len(text)-half)
		if half == 0 || tokenize.Count(text[:head])+tokenize.Count(text[tail:]) <= limit {
			return text[:head] + contract.Shortened(tail-head, recall) + text[tail:]
		}
	}
}

// runeStart moves i back to the start of a character.
func runeStart(text string, i int) int {
	for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}

// Oversized returns the indexes of the results after cut that exceed limit.
func (c *Conversation) Oversized(cut, limit int) []int {
	var indexes []int
	for i := c.End(cut); i < len(c.Messages); i++ {
		m := c.Messages[i]
		// A token is at least a byte, so a short message needs no count.
		if len(m.Raw) > limit && (m.Role == Tool || len(m.results) > 0 || m.Role == User && !c.HasTools) && c.Size(m) > limit {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// LatestObservation is the newest exchange without its action, if text alone
// can carry it.
func (c *Conversation) LatestObservation() (text string, ok bool) {
	for _, part := range c.parts(c.Len()) {
		if part.Role == Assistant {
			continue
		}
		if len(part.Opaque) > 0 || part.Role == System || part.Role == User && c.HasTools && part.Text != "" {
			return "", false
		}
		text, ok = joinText(text, part.Text), true
	}
	return text, ok
}

// Piece plans the next flat fold of a catch-up. It takes whole exchanges after
// watermark while they fit in budget. An exchange that is too large alone
// comes back in several parts, all of which must be absorbed.
func (c *Conversation) Piece(watermark, through, budget int) (parts [][]contract.Quote, end int) {
	end = watermark + 1
	for end < through && c.Tokens(watermark, end+1) <= budget {
		end++
	}
	var quotes []contract.Quote
	for n := watermark + 1; n <= end; n++ {
		quotes = append(quotes, c.Quotes(n)...)
	}
	if c.Tokens(watermark, end) <= budget {
		return [][]contract.Quote{quotes}, end
	}
	var part []contract.Quote
	room := budget
	for _, q := range quotes {
		for _, text := range slice(q.Text, budget) {
			size := tokenize.Count(text)
			if size > room && len(part) > 0 {
				parts, part, room = append(parts, part), nil, budget
			}
			q.Text = text
			part, room = append(part, q), room-size
		}
	}
	return append(parts, part), end
}

// slice divides text into runs of at most budget tokens, at line ends where it can.
func slice(text string, budget int) []string {
	tokens := tokenize.Count(text)
	if tokens <= budget {
		return []string{text}
	}
	runs := tokens*10/9/budget + 1
	at := runeStart(text, len(text)*(runs/2)/runs)
	if line := strings.LastIndexByte(text[:at], '\n'); line > at*9/10 {
		at = line + 1
	}
	if at == 0 {
		return []string{text}
	}
	return append(slice(text[:at], budget), slice(text[at:], budget)...)
}
