// Package capture keeps request bodies on disk, storing once what a session's
// requests share.
//
// A body is a tree of parts, each in a file named by its digest. A leaf holds
// bytes, a branch holds digests, and the request's own file names the root.
// Files appear whole and after all that they name, so writers need no lock and
// no memory, and a process that dies leaves at worst some unused files.
package capture

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/stateproxy/stateproxy/session"
)

const (
	// partsFolder is hidden so that a search for recordings passes over it.
	partsFolder = ".parts"
	marker      = `{"stateproxy_capture":`
	format      = 2
	minLeaf     = 512
	fanOut      = 8
	digestSize  = 16
	maxDepth    = 32
)

type manifest struct {
	Format int    `json:"stateproxy_capture"`
	Root   []byte `json:"root"`
	Depth  int    `json:"depth"`
	Size   int    `json:"size"`
}

type part struct {
	data, digest []byte
	children     []part
}

func digestOf(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:digestSize]
}

// Write stores a body and returns its name within dir. A session's names sort
// by time. Its folder is named by a digest because its id is the caller's text.
func Write(dir, sessionID string, body []byte) (string, error) {
	digest := session.Sum(sessionID)
	folder := hex.EncodeToString(digest[:8])
	name := path.Join(folder, time.Now().UTC().Format("20060102T150405.000000000")+"-"+rand.Text()[:4]+".json")
	parts := filepath.Join(dir, folder, partsFolder)
	if err := os.MkdirAll(parts, 0o700); err != nil {
		return "", err
	}
	level, depth := leaves(body), 0
	for ; len(level) > 1; depth++ {
		level = branches(level)
	}
	if err := level[0].store(parts); err != nil {
		return "", err
	}
	text, err := json.Marshal(manifest{format, level[0].digest, depth, len(body)})
	if err != nil {
		return "", err
	}
	return name, writeWhole(filepath.Join(dir, filepath.FromSlash(name)), text)
}

// leaves cuts after closing braces, where messages end in every protocol.
func leaves(body []byte) (level []part) {
	for {
		end := len(body)
		if i := bytes.IndexByte(body[min(minLeaf, end):], '}'); i >= 0 {
			end = minLeaf + i + 1
		}
		level = append(level, part{data: body[:end], digest: digestOf(body[:end])})
		if body = body[end:]; len(body) == 0 {
			return level
		}
	}
}

// branches groups by digest and not by position, so an insertion changes only
// the branches near it.
func branches(below []part) (level []part) {
	var branch part
	for i, child := range below {
		branch.children = append(branch.children, child)
		branch.data = append(branch.data, child.digest...)
		n := len(branch.children)
		if (n > 1 && child.digest[0]%fanOut == 0) || n == 4*fanOut || i == len(below)-1 {
			branch.digest = digestOf(branch.data)
			level = append(level, branch)
			branch = part{}
		}
	}
	return level
}

func (p part) store(folder string) error {
	file := filepath.Join(folder, hex.EncodeToString(p.digest))
	if info, err := os.Stat(file); err == nil && info.Size() == int64(len(p.data)) {
		return nil
	}
	for _, child := range p.children {
		if err := child.store(folder); err != nil {
			return err
		}
	}
	return writeWhole(file, p.data)
}

func writeWhole(file string, data []byte) error {
	draft := filepath.Join(filepath.Dir(file), ".draft-"+rand.Text())
	err := os.WriteFile(draft, data, 0o600)
	if err == nil {
		err = os.Rename(draft, file)
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

// ReadFile returns the body that a file from Write stands for. Any other file,
// such as a capture of format 1, is returned as it is.
func ReadFile(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return expand(os.DirFS(filepath.Dir(file)), partsFolder, file, data)
}

// Read is ReadFile within a file system.
func Read(files fs.FS, name string) ([]byte, error) {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	return expand(files, path.Join(path.Dir(name), partsFolder), name, data)
}

func expand(files fs.FS, parts, name string, data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte(marker)) {
		return data, nil
	}
	var m manifest
	if err := json.Unmarshal(data, &m); err != nil || m.Format != format || m.Depth > maxDepth {
		return nil, fmt.Errorf("%s: this capture is damaged, or from a later release", name)
	}
	var body []byte
	var read func(digest []byte, depth int) error
	read = func(digest []byte, depth int) error {
		data, err := fs.ReadFile(files, path.Join(parts, hex.EncodeToString(digest)))
		switch {
		case err != nil:
			return fmt.Errorf("%s: a capture needs the %s folder beside it: %w", name, partsFolder, err)
		case !bytes.Equal(digestOf(data), digest), depth <= 0 && len(body)+len(data) > m.Size:
			return fmt.Errorf("%s: part %x is damaged", name, digest)
		case depth <= 0:
			body = append(body, data...)
			return nil
		}
		for child := range slices.Chunk(data, digestSize) {
			if err := read(child, depth-1); err != nil {
				return err
			}
		}
		return nil
	}
	if err := read(m.Root, m.Depth); err != nil {
		return nil, err
	}
	return body, nil
}
