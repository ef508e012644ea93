package judge

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// commandForms are the ways in which agents without tools have a model act.
var commandForms = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(<function=.*?)(?:</function>|$)`),
	regexp.MustCompile(`(?s)<(?:tool_call|command|action|execute\w*)>(.*?)</(?:tool_call|command|action|execute\w*)>`),
	regexp.MustCompile("(?s)```[^\n`]*\n(.*?)```"),
	regexp.MustCompile(`(?im)^[ \t]*(?:action|action input|command):[ \t]*(.+)$`),
}

func commandsIn(text string) (commands []string) {
	if rawjson.IsObject([]byte(text)) && rawjson.Valid([]byte(text)) {
		return []string{text}
	}
	for _, form := range commandForms {
		for _, match := range form.FindAllStringSubmatch(text, -1) {
			if command := strings.TrimSpace(match[1]); command != "" {
				commands = append(commands, command)
			}
		}
		if commands != nil {
			break
		}
	}
	return commands
}

var (
	// A word may have punctuation inside, as a path or a price does. Scripts
	// that put no space between words are taken a character at a time.
	wordPattern = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\B-\d+(?:\.\d+)?|` + letters + `(?:[-./:@'’]+` + letters + `)*`)
	listNumber  = regexp.MustCompile(`(?m)^\s*\d{1,2}[.)]\s`)

	fillers   = strings.Fields("a an the is are was were be been it its it's this that i i'll i've we you your will have has of and so now please e.g i.e")
	negations = strings.Fields("no not never cannot unable")
)

const letters = `(?:[^\PL\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\pN\pM_])+`

func wordsOf(text string) []string {
	return wordPattern.FindAllString(listNumber.ReplaceAllString(text, ""), -1)
}

// isValue tells an id, number, path or code from a word of the language.
func isValue(word string) bool {
	isCode := len(word) >= 4 && word == strings.ToUpper(word) && word != strings.ToLower(word)
	return isCode || strings.ContainsAny(word, "_./:@") || strings.ContainsFunc(word, unicode.IsDigit)
}

// gist is what a text says, in lower case. values and words are sorted sets.
type gist struct {
	inOrder, values, words []string
	negated                bool
}

func gistOf(text string) (g gist) {
	for _, word := range wordsOf(text) {
		lower := strings.ReplaceAll(strings.ToLower(word), "’", "'")
		switch {
		case slices.Contains(fillers, lower):
			continue
		case slices.Contains(negations, lower) || strings.HasSuffix(lower, "n't"):
			g.negated = true
		case isValue(word):
			g.values = append(g.values, lower)
		default:
			g.words = append(g.words, lower)
		}
		g.inOrder = append(g.inOrder, lower)
	}
	g.values, g.words = sortedSet(g.values), sortedSet(g.words)
	return g
}

func sortedSet(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}

// terseWords is the length up to which a text may be a command, in which every word counts.
const terseWords = 5

// sameProse holds texts to the same values. Those with none must share half their words.
func sameProse(first, second string) bool {
	a, b := gistOf(first), gistOf(second)
	switch {
	case !slices.Equal(a.values, b.values):
		return false
	case max(len(a.inOrder), len(b.inOrder)) <= terseWords:
		return slices.Equal(a.inOrder, b.inOrder)
	case len(a.values) > 0:
		return a.negated == b.negated
	}
	either := len(sortedSet(slices.Concat(a.words, b.words)))
	both := len(a.words) + len(b.words) - either
	return a.negated == b.negated && 2*both >= either
}
