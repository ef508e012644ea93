package sse

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readAll(source io.Reader) (data []string, err error) {
	for reader := NewReader(source); err == nil; {
		err = reader.Fill()
		for event, ok := reader.Next(); ok; event, ok = reader.Next() {
			data = append(data, string(event.Data))
		}
	}
	return data, err
}

func TestData(t *testing.T) {
	const stream = "\ufeffdata:1\r\n\r\n: comment\n\nevent: x\ndata: [2,\ndata: 3]\n\ndata: 4"
	if data, _ := readAll(iotest.OneByteReader(strings.NewReader(stream))); !slices.Equal(data, []string{"1", "", "[2, 3]", "4"}) {
		t.Errorf("read %q", data)
	}
}

func TestABrokenSourceGivesNoFragment(t *testing.T) {
	data, err := readAll(io.MultiReader(strings.NewReader("data: 1\n\ndata: 2"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if !slices.Equal(data, []string{"1"}) || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %q, %v", data, err)
	}
}

func TestEventLimit(t *testing.T) {
	if _, err := readAll(strings.NewReader(strings.Repeat("x", MaxEvent+1))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
