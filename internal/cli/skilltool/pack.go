package skilltool

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/internal/skillfile"
)

const maxPackBytes = 64 << 20

// A fixed time makes the archive a function of the files alone. ZIP has no
// earlier date.
var packTime = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// Pack writes a new ZIP file that holds the skill's folder, without hidden
// files. It refuses a link that leaves the folder, which could publish a file
// that was never meant to be shared.
func (c *Catalog) Pack(name, output string) error {
	e, ok := c.entries[name]
	if !ok {
		return fmt.Errorf("%q is not a single skill; pack each on its own", name)
	}
	p := packer{files: e.folder.FS, prefix: name}
	if !strings.HasPrefix(e.folder.Path, skillfile.Bundled().Path) {
		root, err := os.OpenRoot(e.folder.Path)
		if err != nil {
			return err
		}
		defer root.Close()
		p.files = root.FS()
	}
	// Built in memory, so that a failure leaves no file and the archive cannot
	// come to hold itself.
	var archive bytes.Buffer
	p.zip = zip.NewWriter(&archive)
	if err := errors.Join(p.addFolder("."), p.zip.Close()); err != nil {
		return fmt.Errorf("cannot pack %s: %w", e.folder.Path, err)
	}
	file, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return alreadyThere(output, err)
	}
	_, err = archive.WriteTo(file)
	return errors.Join(err, file.Close())
}

type packer struct {
	files  fs.FS
	prefix string
	zip    *zip.Writer
	size   int64
}

// addFolder follows links to folders, which fs.WalkDir would not. os.Root ends
// a loop of them with an error.
func (p *packer) addFolder(dir string) error {
	entries, err := fs.ReadDir(p.files, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := path.Join(dir, entry.Name())
		info, err := fs.Stat(p.files, name)
		switch {
		case err != nil:
			err = fmt.Errorf("%w; if it is a link, put a copy in its place", err)
		case info.IsDir():
			err = p.addFolder(name)
		default:
			err = p.addFile(name, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addFile(name string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; remove it", name)
	}
	if p.size += info.Size(); p.size > maxPackBytes {
		return fmt.Errorf("with %s its files exceed %d MiB; move large ones out", name, maxPackBytes>>20)
	}
	data, err := fs.ReadFile(p.files, name)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: path.Join(p.prefix, name), Method: zip.Deflate, Modified: packTime}
	header.SetMode(0o644 | info.Mode()&0o111)
	w, err := p.zip.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}
