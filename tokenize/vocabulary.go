package tokenize

import (
	"bufio"
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/pkoukk/tiktoken-go"
)

// vocabulary is OpenAI's o200k_base, gzipped. NOTICE has its licence.
//
//go:embed o200k_base.tiktoken.gz
var vocabulary []byte

const (
	vocabularyTokens = 199_998
	vocabularyBytes  = 1_400_000
)

// encoder merges the bytes of one piece into tokens.
type encoder struct {
	ranks map[string]int
	bpe   *tiktoken.Tiktoken
}

var o200k = sync.OnceValue(func() *encoder {
	e, err := loadEncoder()
	if err != nil {
		panic(fmt.Sprintf("tokenize: the embedded vocabulary is unreadable: %v", err))
	}
	return e
})

// loadEncoder avoids tiktoken.GetEncoding, which needs a process-wide loader
// and also builds tables for decoding that triple the memory. NewCoreBPE keeps
// the map that it is given, so filling it afterwards leaves those tables empty.
func loadEncoder() (*encoder, error) {
	const wholeInput = `(?s).+`
	ranks := make(map[string]int, vocabularyTokens)
	core, err := tiktoken.NewCoreBPE(ranks, nil, wholeInput)
	if err != nil {
		return nil, err
	}
	return &encoder{ranks, tiktoken.NewTiktoken(core, nil, nil)}, readRanks(ranks)
}

// readRanks reads lines of "base64 rank". All the keys share one allocation.
// The first request waits for it, and the standard gzip takes nearly three times as long as this one.
func readRanks(ranks map[string]int) error {
	file, err := gzip.NewReader(bytes.NewReader(vocabulary))
	if err != nil {
		return err
	}

	var keys strings.Builder
	keys.Grow(vocabularyBytes)
	var token []byte
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		encoded, digits, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		if token, err = base64.StdEncoding.AppendDecode(token[:0], encoded); err != nil {
			return err
		}
		rank, err := strconv.Atoi(string(digits))
		if err != nil {
			return err
		}
		keys.Write(token)
		ranks[keys.String()[keys.Len()-len(token):]] = rank
	}
	return lines.Err()
}

func (e *encoder) count(piece string) int {
	// tiktoken reads an invalid byte as U+FFFD, and not as that byte's token.
	if _, whole := e.ranks[piece]; whole && utf8.ValidString(piece) {
		return 1
	}
	return len(e.bpe.EncodeOrdinary(piece))
}
