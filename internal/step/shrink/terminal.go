package shrink

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	// styling sets colours, clears the rest of a line, or hides the cursor.
	styling = regexp.MustCompile(`\x1b\[(?:[0-9;:]*m|[02]?K|\?25[lh])`)
	// gauge is a percentage, a count out of a total, a bar or a spinner.
	gauge = regexp.MustCompile(`\d ?%|(?:^|[\s(\[])\d+/\d+(?:$|[\s)\]])|[#=█━]{3}|[\x{2800}-\x{28ff}]`)
)

// cleanTerminal removes colours, and the frames of a progress display that were drawn over.
func cleanTerminal(text string) string {
	if strings.Contains(text, "\x1b[") {
		text = styling.ReplaceAllString(text, "")
	}
	if strings.Count(text, "\r") == strings.Count(text, "\r\n") {
		return text
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = lastFrames(line)
	}
	return strings.Join(lines, "\n")
}

// lastFrames drops a frame only if the next has the same words, since a
// carriage return may also end a line of data, or a warning that was drawn over.
func lastFrames(line string) string {
	frames := strings.Split(line, "\r")
	kept := frames[:0]
	for i, frame := range frames {
		if i+1 == len(frames) || !isRedraw(frame, frames[i+1]) {
			kept = append(kept, frame)
		}
	}
	return strings.Join(kept, "\r")
}

func isRedraw(frame, next string) bool {
	return gauge.MatchString(frame) && gauge.MatchString(next) && letters(frame) == letters(next)
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return r
		}
		return -1
	}, text)
}
