package upstream

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

// maxPadding bounds the white space that is searched for a reply's first word.
const maxPadding = 64 << 10

// streamOpenings are the ways in which a line of an event stream begins.
var streamOpenings = []string{"data:", "event:", ":", "id:", "retry:"}

// sniffed is a body whose first bytes have been looked at, and are still to be read.
type sniffed struct {
	io.ReadCloser
	first []byte
	// err came with the last of those bytes.
	err    error
	stream bool
}

func (s *sniffed) Read(p []byte) (int, error) {
	if len(s.first) > 0 {
		n := copy(p, s.first)
		s.first = s.first[n:]
		return n, nil
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.ReadCloser.Read(p)
}

// LabelledStream reports whether a response claims to be a stream of events.
func LabelledStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}

// IsStream reports whether a response is a stream of events. Gateways omit and
// mistake the Content-Type, so it waits for the first bytes, and lets them decide.
func IsStream(response *http.Response) bool {
	if body, ok := response.Body.(*sniffed); ok {
		return body.stream
	}
	body := &sniffed{ReadCloser: response.Body, stream: LabelledStream(response)}
	response.Body = body
	buffer := make([]byte, 512)
	for body.err == nil && len(body.first) < maxPadding {
		var n int
		n, body.err = body.ReadCloser.Read(buffer)
		body.first = append(body.first, buffer[:n]...)
		if stream, known := opensStream(body.first, body.stream); known {
			body.stream = stream
			break
		}
	}
	return body.stream
}

func opensStream(first []byte, labelled bool) (stream, known bool) {
	first = bytes.TrimLeft(first, "\ufeff \t\r\n")
	if bytes.HasPrefix(first, []byte("{")) || bytes.HasPrefix(first, []byte("[")) {
		return false, true
	}
	for _, opening := range streamOpenings {
		if bytes.HasPrefix(first, []byte(opening)) {
			return true, true
		}
	}
	return labelled, labelled && len(first) > 0
}
