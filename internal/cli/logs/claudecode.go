package logs

import (
	"cmp"
	"errors"
	"slices"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
)

// claudeMaxTokens fills a field that the API requires and the log lacks.
const claudeMaxTokens = 32000

func isClaudeCode(line []byte) bool {
	return rawjson.Get(line, "uuid") != nil && rawjson.Get(line, "message", "role") != nil && anyOf(line, "sessionId", "session_id", "isSidechain", "parentUuid") != nil
}

// turn is a node of a session's tree: a reply with its results, or words of the user.
type turn struct {
	parent *turn
	// lastReply is this turn if it is a reply, or else the nearest one before it.
	lastReply *turn
	// root is the line on which this turn's tree begins.
	line, root, depth int
	blocks            [][]byte

	model   string
	call    *Call
	results map[string][]byte
	// continued is set once a later reply follows this one.
	continued bool
}

func (t *turn) isReply() bool { return t.results != nil }

// follow puts t after parent, which may be nil.
func (t *turn) follow(parent *turn) *turn {
	t.parent, t.root, t.depth, t.lastReply = parent, t.line, 0, nil
	if parent != nil {
		t.root, t.depth, t.lastReply = parent.root, parent.depth+1, parent.lastReply
	}
	if t.isReply() {
		if t.lastReply != nil {
			t.lastReply.continued = true
		}
		t.lastReply = t
	}
	return t
}

// claudeSession turns lines into a tree. The lines form one too, but a reply
// has a line for each block, and its parallel results look like branches.
type claudeSession struct {
	// byLine has the turn that each line's children follow, which may be nil.
	byLine           map[string]*turn
	byReply, byCall  map[string]*turn
	latestOfAgent    map[string]*turn
	replies          []*turn
	preservedSegment []byte
}

func readClaudeCode(log *Log, records []Record) error {
	s := claudeSession{byLine: map[string]*turn{}, byReply: map[string]*turn{}, byCall: map[string]*turn{}, latestOfAgent: map[string]*turn{}}
	if !slices.ContainsFunc(records, func(r Record) bool { return anyOf(r.Value, "parentUuid", "isSidechain", "sessionId") != nil }) {
		return errors.New("it is the output of --output-format stream-json, which lacks the prompts; use the session's file in ~/.claude/projects")
	}
	for _, record := range parentsFirst(records) {
		s.add(record)
	}
	ends := slices.DeleteFunc(s.replies, func(t *turn) bool { return t.continued })
	// The longest branch comes first, and so gets the calls that it shares with others.
	slices.SortStableFunc(ends, func(a, b *turn) int { return cmp.Or(a.root-b.root, b.depth-a.depth) })
	for i, end := range ends {
		line := end.root
		if i > 0 && ends[i-1].root == end.root {
			line = end.line
		}
		fields := rawjson.Set(rawjson.Strings("model", end.model), "max_tokens", rawjson.Number(claudeMaxTokens))
		log.addHistory(line, protocols.Named("messages"), fields, end.history())
	}
	return nil
}

// parentsFirst moves a line that was written before its parent to just after it.
func parentsFirst(records []Record) (ordered []Record) {
	unwritten, waiting := map[string]bool{}, map[string][]Record{}
	for _, record := range records {
		unwritten[rawjson.Text(record.Value, "uuid")] = true
	}
	for _, record := range records {
		if parent := rawjson.Text(record.Value, "parentUuid"); parent != "" && unwritten[parent] {
			waiting[parent] = append(waiting[parent], record)
			continue
		}
		next := len(ordered)
		for ordered = append(ordered, record); next < len(ordered); next++ {
			id := rawjson.Text(ordered[next].Value, "uuid")
			ordered = append(ordered, waiting[id]...)
			delete(waiting, id)
			delete(unwritten, id)
		}
	}
	return ordered
}

func (s *claudeSession) add(record Record) {
	line := record.Value
	id, parentID := rawjson.Text(line, "uuid"), rawjson.Text(line, "parentUuid")
	if _, repeated := s.byLine[id]; repeated || id == "" {
		return
	}
	agent := string(rawjson.Get(line, "isSidechain")) + rawjson.Text(line, "agentId")
	tip, known := s.byLine[parentID]
	// A parent's line may be broken. A note of a retry is written at the end of the turn, with a stale parent.
	if !known && parentID != "" || rawjson.Text(line, "subtype") == "api_error" {
		tip = s.latestOfAgent[agent]
	}
	switch kindOf(line) {
	case "assistant":
		tip = s.addReply(record, tip)
	case "user":
		tip = s.addUser(record, tip)
	case "attachment":
		tip = say(record, tip, attachedBlocks(rawjson.Get(line, "attachment")))
	case "system":
		switch rawjson.Text(line, "subtype") {
		case "compact_boundary":
			tip, s.preservedSegment = nil, rawjson.Get(line, "compactMetadata", "preservedSegment")
		case "local_command":
			tip = say(record, tip, blocksOf(rawjson.Get(line, "content")))
		}
	}
	if id == rawjson.Text(s.preservedSegment, "anchorUuid") {
		tip = s.preserve(tip)
	}
	s.byLine[id], s.latestOfAgent[agent] = tip, tip
}

func (s *claudeSession) addReply(record Record, tip *turn) *turn {
	message := rawjson.Get(record.Value, "message")
	model := rawjson.Text(message, "model")
	if model == "<synthetic>" {
		// Claude Code wrote this itself, to show an error.
		return tip
	}
	id := cmp.Or(rawjson.Text(message, "id"), rawjson.Text(record.Value, "uuid"))
	reply := s.byReply[id]
	if reply == nil {
		call := &Call{ID: id, Time: timeOf(rawjson.Get(record.Value, "timestamp"))}
		reply = (&turn{line: record.Line, model: model, call: call, results: map[string][]byte{}}).follow(tip)
		s.byReply[id], s.replies = reply, append(s.replies, reply)
	}
	// Each line repeats the usage so far.
	if usage := anthropicUsage(rawjson.Get(message, "usage")); usage.Prompt > 0 {
		reply.call.Usage = usage
	}
	for _, block := range blocksOf(rawjson.Get(message, "content")) {
		reply.blocks = append(reply.blocks, block)
		if kindOf(block) == "tool_use" {
			s.byCall[rawjson.Text(block, "id")] = reply
		}
	}
	return within(reply, tip)
}

func (s *claudeSession) addUser(record Record, tip *turn) *turn {
	var words [][]byte
	for _, block := range blocksOf(rawjson.Get(record.Value, "message", "content")) {
		id := rawjson.Text(block, "tool_use_id")
		switch reply := s.byCall[id]; {
		case kindOf(block) != "tool_result":
			words = append(words, block)
		case reply != nil:
			reply.results[id], tip = block, within(reply, tip)
		}
	}
	return say(record, tip, words)
}

// within keeps what was said between two lines of one reply.
func within(reply, tip *turn) *turn {
	if tip != nil && tip.lastReply == reply {
		return tip
	}
	return reply
}

func say(record Record, tip *turn, blocks [][]byte) *turn {
	if len(blocks) == 0 {
		return tip
	}
	return (&turn{line: record.Line, blocks: blocks}).follow(tip)
}

// preserve copies the turns that a compaction kept to after tip. Their calls are not made again.
func (s *claudeSession) preserve(tip *turn) *turn {
	tailID := rawjson.Text(s.preservedSegment, "tailUuid")
	head, tail := s.byLine[rawjson.Text(s.preservedSegment, "headUuid")], s.byLine[tailID]
	kept := tail.path()
	start := slices.Index(kept, head)
	if start < 0 {
		return tip
	}
	for _, t := range kept[start:] {
		tip = (&turn{line: t.line, blocks: t.blocks, results: t.results}).follow(tip)
	}
	s.byLine[tailID] = tip
	return tip
}

func (t *turn) path() (path []*turn) {
	for ; t != nil; t = t.parent {
		path = append(path, t)
	}
	slices.Reverse(path)
	return path
}

// history ends with the reply t. All that lies between two replies is one user message.
func (t *turn) history() (history []entry) {
	var pending [][]byte
	for _, at := range t.path() {
		if !at.isReply() {
			pending = append(pending, at.blocks...)
			continue
		}
		if len(pending) > 0 {
			history = append(history, entry{message: withParts("user", pending)})
		}
		history, pending = append(history, entry{withParts("assistant", at.blocks), at.call}), at.orderedResults()
	}
	return history
}

func (t *turn) orderedResults() (results [][]byte) {
	for _, block := range t.blocks {
		if kindOf(block) == "tool_use" {
			id := rawjson.Text(block, "id")
			results = append(results, firstOf(t.results[id], rawjson.Strings("type", "tool_result", "tool_use_id", id, "content", NoResult)))
		}
	}
	return results
}

func withParts(role string, parts [][]byte) []byte {
	return rawjson.Set(rawjson.Strings("role", role), "content", rawjson.Array(parts...))
}

func blocksOf(content []byte) [][]byte {
	if text := rawjson.String(content); text != "" {
		return [][]byte{textPart(text)}
	}
	return list(content)
}

// attachedText says where each kind of attachment has its text. The log lacks
// the sentences that Claude Code puts around it.
var attachedText = map[string][]string{
	"queued_command":        {"prompt"},
	"skill_listing":         {"content"},
	"selected_lines_in_ide": {"content"},
	"edited_text_file":      {"snippet"},
	"nested_memory":         {"content", "content"},
	"file":                  {"content", "file", "content"},
}

func attachedBlocks(attachment []byte) [][]byte {
	if path, known := attachedText[kindOf(attachment)]; known {
		return blocksOf(rawjson.Get(attachment, path...))
	}
	return nil
}

func anthropicUsage(usage []byte) wire.Usage {
	cached, written := number(usage, "cache_read_input_tokens"), number(usage, "cache_creation_input_tokens")
	return wire.Usage{
		Prompt: number(usage, "input_tokens") + cached + written, Cached: cached, Written: written, Output: number(usage, "output_tokens"),
		WrittenForAnHour: number(usage, "cache_creation", "ephemeral_1h_input_tokens"),
	}
}
