package textfile

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
)

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	for name, c := range map[string]struct {
		encoding   encoding.Encoding
		exportOnly bool
	}{
		"UTF-8":                {encoding: unicode.UTF8},
		"UTF-8 with a mark":    {encoding: unicode.UTF8BOM},
		"UTF-16LE with a mark": {encoding: unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16BE with a mark": {encoding: unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
		"UTF-16LE":             {unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), true},
		"UTF-16BE":             {unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), true},
		"Windows-1252":         {charmap.Windows1252, true},
	} {
		// Detectors go wrong on a short text, and on one whose first accent comes late.
		for _, text := range []string{"", "a", "café", "Größe – 5 €\r\n", strings.Repeat("plain\n", 2000) + "café"} {
			saved, err := c.encoding.NewEncoder().Bytes([]byte(text))
			assert.NilError(t, err)
			assert.Equal(t, string(DecodeExport(saved)), text, name)
			want := text
			if c.exportOnly {
				want = string(saved)
			}
			assert.Equal(t, string(Decode(saved)), want, name)
		}
	}
}

func TestAStrayByteDoesNotSpoilUTF8(t *testing.T) {
	assert.Equal(t, string(DecodeExport([]byte("café \xff"))), "café \xff")
}
