package catalog

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Callers choose model names, so what is remembered of them is bounded.
const (
	rememberedNames = 1024
	longestName     = 256
)

// Name is a model's name, taken apart.
type Name struct {
	// Prefix is the last part of the path before the name, as in "anthropic".
	Prefix string
	// Bare is the name without what a gateway added, but with its date.
	Bare string
	// Spellings all mean this model, the most exact first. Callers must not change them.
	Spellings []string
	// Model is zero if the table has none of the spellings.
	Model Model
}

// ByVendor reports whether the prefix names the model's maker, as in deepseek/deepseek-v4-pro.
func (n Name) ByVendor() bool { return strings.HasPrefix(n.Bare, n.Prefix+"-") }

var resolved = sync.OnceValue(func() *lru.Cache[string, Name] {
	cache, _ := lru.New[string, Name](rememberedNames) // fails only on a size below 1
	return cache
})

// Resolve takes a name apart and looks it up. Only what leaves the price per
// token alone is ever removed, so no model is taken for its sibling.
func Resolve(name string) Name {
	if len(name) > longestName {
		return Name{}
	}
	n, known := resolved().Get(name)
	if !known {
		name = strings.Clone(name) // it may be part of a request's body
		n = Parse(name)
		n.Model = find(n)
		resolved().Add(name, n)
	}
	return n
}

type namePatterns struct{ date, claudeOrder, routing, cloud, revision, snapshot, claudeAlias, geminiBuild *regexp.Regexp }

var patterns = sync.OnceValue(func() namePatterns {
	return namePatterns{
		date:        regexp.MustCompile(`[-@](20\d\d)-?([01]\d)-?([0-3]\d)\b`),
		claudeOrder: regexp.MustCompile(`claude-(\d(?:-\d)?)-([a-z]{3,})`),
		// Others, such as :free, :batch and :extended, have a price of their own.
		routing:     regexp.MustCompile(`(:nitro|:floor|:exacto|:online|@default|@latest|\[1m\])+$`),
		cloud:       regexp.MustCompile(`^((us|us-gov|eu|apac|au|jp|ca|global)-)?(anthropic|openai|databricks)-`),
		revision:    regexp.MustCompile(`-v\d(?::\d+(?::\d+k)?)?(-20\d{6})?$`),
		snapshot:    regexp.MustCompile(`-20\d{6}$`),
		claudeAlias: regexp.MustCompile(`-(latest|0)$`),
		geminiBuild: regexp.MustCompile(`-(00\d|preview(-\d\d-(20)?\d\d)?)$`),
	}
})

// Spell writes a name in the one way that the table does: lower case, dashes
// for dots, dates as -20250929, and Claude's size before its version.
func Spell(name string) string {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), ".", "-")
	name = patterns().date.ReplaceAllString(name, "-$1$2$3")
	return patterns().claudeOrder.ReplaceAllString(name, "claude-$2-$1")
}

// Parse is Resolve without the look-up.
func Parse(name string) Name {
	p, whole := patterns(), Spell(name)
	path := strings.Split("/"+whole, "/")
	n := Name{Prefix: path[len(path)-2], Bare: path[len(path)-1]}
	n.Bare = p.routing.ReplaceAllString(n.Bare, "")
	n.Bare = p.cloud.ReplaceAllString(n.Bare, "")
	isClaude := strings.HasPrefix(n.Bare, "claude-")
	if isClaude {
		n.Bare = p.revision.ReplaceAllString(n.Bare, "$1")
	}
	undated := p.snapshot.ReplaceAllString(n.Bare, "")
	n.Spellings = []string{whole, n.Bare, undated}
	switch {
	case isClaude:
		n.Spellings = append(n.Spellings, p.claudeAlias.ReplaceAllString(undated, ""))
	case strings.HasPrefix(undated, "gemini-"):
		stable := p.geminiBuild.ReplaceAllString(undated, "")
		n.Spellings = append(n.Spellings, stable, stable+"-preview")
	}
	n.Spellings = slices.Compact(n.Spellings)
	return n
}
