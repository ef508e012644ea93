package compactor

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stateproxy/stateproxy/tokenize"
)

// Agents write in the user's role too, and nothing on the wire says who wrote
// what. This file gathers the evidence: position, wrapping and repetition.

// statement is a cut message that may hold an instruction.
type statement struct {
	exchange int
	role     Role
	// opens is set after a reply that called no tool, where a request would stand.
	opens   bool
	remarks []*remark
	// media are its images and files, and attached those that stay.
	media, attached [][]byte
}

// remark is a stretch of a statement that has one author. An agent may put its
// own text before and after the user's, in the same message.
type remark struct {
	*statement
	text    string
	wrapped bool
	// alike counts the remarks that begin as this one does, and newer those of them that follow it.
	alike, newer int
	// repeated is set where a later remark says the same.
	repeated bool
	// room is how many tokens of it are carried.
	room, tokens int
}

func (p *remark) size() int {
	if p.tokens == 0 {
		p.tokens = max(1, tokenize.Count(p.text))
	}
	return p.tokens
}

// plain remarks show no sign of having been written by a program.
func (p *remark) plain() bool { return !p.wrapped && p.alike == 1 }

// routine remarks are old instances of a template. People repeat themselves
// too, so the newest two never are.
func (p *remark) routine() bool { return p.newer >= 2 }

// statements lists the cut messages that may instruct, oldest first.
func statements(c *Conversation, cut int) (all []*statement) {
	// Without tools, user messages are the agent's observations.
	usesTools := c.HasTools || anyCalls(c.Messages[:c.End(cut)])
	for n := 1; n <= cut; n++ {
		opens := !c.CallsTools(n)
		for _, m := range c.Exchange(n) {
			s := &statement{exchange: n, role: User, opens: opens || m.delegated}
			switch {
			case m.Role == System && m.Permanent:
				continue // it stays in the prompt
			case m.passing || m.onlyResults:
				continue
			case m.Role == System:
				s.role = System
				s.remarks = []*remark{{statement: s, text: c.Read(m).readable()}}
			case m.delegated || m.Role == User && usesTools:
				s.read(c.Read(m))
			default:
				continue
			}
			all = append(all, s)
		}
	}
	return all
}

func (s *statement) read(content Content) {
	texts := slices.Clone(content.Passages)
	if texts == nil && content.Text != "" {
		texts = []string{content.Text}
	}
	for _, part := range content.Attachments {
		if read := readItem(part); read.media {
			s.media = append(s.media, part)
		} else {
			texts = append(texts, read.text)
		}
	}
	for i, text := range texts {
		if i < len(texts)-1 {
			text += "\n"
		}
		s.divide(text)
	}
	if len(s.remarks) == 0 && len(s.media) > 0 {
		s.remarks = []*remark{{statement: s}}
	}
}

var openingTag = regexp.MustCompile(`<([A-Za-z][\w-]*)(?: [^<>\n]*)?>`)

// divide adds text as remarks, with each block in tags as one of its own.
func (s *statement) divide(text string) {
	// Each search for a closing tag may read all the text.
	const maxTags = 32
	start := 0
	for _, tag := range openingTag.FindAllStringSubmatchIndex(text, maxTags) {
		at, name := tag[0], text[tag[2]:tag[3]]
		// A tag within a sentence is the writer's own markup.
		if at < start || at > start && text[at-1] != '\n' && name != "system-reminder" {
			continue
		}
		closing := "</" + name + ">"
		if length := strings.Index(text[at:], closing); length >= 0 {
			s.add(text[start:at], false)
			start = at + length + len(closing)
			s.add(text[at:start], true)
		}
	}
	s.add(text[start:], false)
}

func (s *statement) add(text string, wrapped bool) {
	if strings.TrimSpace(text) != "" {
		s.remarks = append(s.remarks, &remark{statement: s, text: text, wrapped: wrapped})
	} else if len(s.remarks) > 0 {
		s.remarks[len(s.remarks)-1].text += text
	}
}

// compare marks repetition among the statements, and returns the remarks that
// are not said again later, newest first.
func compare(all []*statement) (distinct []*remark) {
	type likeness struct {
		role  Role
		opens bool
		text  string
	}
	families, seen := map[likeness][]*remark{}, map[likeness]bool{}
	for _, s := range slices.Backward(all) {
		for _, p := range slices.Backward(s.remarks) {
			family := likeness{s.role, s.opens, template(p.text)}
			p.newer = len(families[family])
			families[family] = append(families[family], p)
			exact := likeness{s.role, s.opens, strings.TrimSpace(p.text)}
			p.repeated, seen[exact] = seen[exact], true
			if !p.repeated {
				distinct = append(distinct, p)
			}
		}
	}
	for _, family := range families {
		for _, p := range family {
			p.alike = len(family)
		}
	}
	return distinct
}

// template is a text's first words, less those with digits, which a program fills in.
func template(text string) string {
	const words, span = 3, 60
	fields := strings.Fields(text[:runeStart(text, min(len(text), span))])
	fields = fields[:min(len(fields), words)]
	for i, field := range fields {
		if strings.ContainsFunc(field, unicode.IsDigit) {
			fields[i] = "0"
		}
	}
	return strings.Join(fields, " ")
}
