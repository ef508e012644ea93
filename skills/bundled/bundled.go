// Package bundled holds the folders of the skills that are built in.
package bundled

import (
	"embed"
	"io/fs"
)

//go:embed */*
var files embed.FS

// Files returns one folder for each skill.
func Files() fs.FS { return files }
