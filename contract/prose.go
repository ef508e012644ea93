package contract

import "strings"

// prose follows a reply's Markdown and markup a byte at a time, to tell a tag
// that is shown from one that is meant. It is a value, so a copy can read ahead.
type prose struct {
	// fence and span are the lengths of the runs that opened the present code
	// block and inline code, and 0 outside them.
	fence, span int
	fenceByte   byte
	// run counts the backticks or tildes just read. Its meaning is known when it ends.
	run       int
	runByte   byte
	runLeads  bool
	mayUnwrap bool

	// These describe the present line. recent is its last three bytes.
	indent                     int
	begun, blockQuote, inQuote bool
	recent                     [3]byte

	// tag is what has been read of the present tag, from its "<".
	tag        [10]byte
	tagLength  int
	tagOpens   bool
	depth      int
	followsTag bool
}

const (
	leastFence = 3
	codeIndent = 4
)

func (p *prose) read(b byte) {
	if b != p.runByte {
		p.endRun()
	}
	blank := strings.IndexByte(whiteSpace, b) >= 0
	switch {
	case b == '`' || b == '~':
		if p.run == 0 {
			p.runByte, p.runLeads = b, !p.begun
		}
		p.run++
	case !blank:
		p.mayUnwrap = false
	}
	if !p.inCode() {
		p.readMarkup(b, blank)
		p.readQuotes(b)
	}
	switch {
	case b == '\n':
		p.endLine()
	case !blank:
		p.blockQuote = p.blockQuote || !p.begun && b == '>'
		p.begun = true
	case !p.begun && b == '\t':
		p.indent += codeIndent
	case !p.begun:
		p.indent++
	}
	p.recent = [3]byte{p.recent[1], p.recent[2], b}
}

func (p *prose) endRun() {
	switch {
	case p.run == 0:
	case p.fence > 0:
		// Models also close a block at the end of its last line.
		p.mayUnwrap = p.runByte == p.fenceByte && p.run >= p.fence
		if p.mayUnwrap && p.runLeads {
			p.fence, p.mayUnwrap = 0, false
		}
	case p.span == 0 && p.run >= leastFence && (p.runLeads || p.runByte == '`'):
		p.fence, p.fenceByte = p.run, p.runByte
	case p.runByte != '`':
	case p.span == 0:
		p.span = p.run
	case p.span == p.run:
		p.span = 0
	}
	p.run, p.runByte = 0, 0
}

// endLine also ends inline code and quotations, so that a stray mark spoils one line at most.
func (p *prose) endLine() {
	if p.mayUnwrap {
		p.fence = 0
	}
	p.span, p.indent, p.tagLength = 0, 0, 0
	p.mayUnwrap, p.begun, p.blockQuote, p.inQuote = false, false, false, false
}

func (p *prose) readQuotes(b byte) {
	last := string([]byte{p.recent[1], p.recent[2], b})
	switch {
	case b == '"':
		// After a digit, one that opens nothing stands for inches.
		p.inQuote = !p.inQuote && (p.recent[2] < '0' || p.recent[2] > '9')
	case last == "“" || last == "„" || last == "「" || last[1:] == "«":
		p.inQuote = !p.inQuote
	case last == "”" || last == "」" || last[1:] == "»":
		p.inQuote = false
	}
}

func (p *prose) readMarkup(b byte, blank bool) {
	switch {
	case b == '<':
		// In the middle of a sentence it is more likely a type or a placeholder.
		p.tagOpens = !p.begun || p.followsTag || p.depth > 0
		p.tag[0], p.tagLength = b, 1
	case p.tagLength == 1 && b != '/' && (b|0x20 < 'a' || b|0x20 > 'z'):
		p.tagLength = 0
	case p.tagLength > 0 && b == '>':
		p.endTag()
		return
	case p.tagLength > 0 && p.tagLength < len(p.tag):
		p.tag[p.tagLength] = b
		p.tagLength++
	}
	p.followsTag = p.followsTag && blank
}

func (p *prose) endTag() {
	tag := string(p.tag[:p.tagLength])
	p.tagLength, p.followsTag = 0, p.tagOpens
	switch {
	case tag == "</think" || tag == "</thinking":
		// The answer begins here.
		p.depth, p.followsTag = 0, false
	case tag[1] == '/':
		p.depth, p.followsTag = max(0, p.depth-1), true
	case p.tagOpens && p.recent[2] != '/':
		p.depth++
	}
}

func (p *prose) inCode() bool { return p.fence > 0 || p.span > 0 }

// shows reports whether a tag that began here would be part of code, a quotation or markup.
func (p prose) shows() bool {
	p.endRun()
	quoted := p.blockQuote || p.inQuote || p.recent[2] == '\'' || string(p.recent[:]) == "‘"
	return p.inCode() || p.indent >= codeIndent || quoted || p.depth > 0 || p.followsTag
}
