// Package textfile turns the bytes of a user's file into UTF-8.
package textfile

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode follows a byte-order mark, and drops it. Other bytes stay as they are.
func Decode(data []byte) []byte { return decode(data, encoding.Nop) }

// DecodeExport also reads what spreadsheets and loggers save without a mark.
// The libraries that detect an encoding take some UTF-8 files for legacy ones.
func DecodeExport(data []byte) []byte {
	isMultibyte := func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }
	switch {
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		return decode(data, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))
	case len(data) > 1 && data[0] == 0 && data[1] != 0:
		return decode(data, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM))
	case !utf8.Valid(data) && !bytes.ContainsFunc(data, isMultibyte):
		return decode(data, charmap.Windows1252)
	}
	return Decode(data)
}

func decode(data []byte, unmarked encoding.Encoding) []byte {
	// None of these decoders fails: each replaces or keeps what it cannot read.
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data)
	return text
}
