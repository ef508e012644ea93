package proxy

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/stateproxy/stateproxy/session"
)

// capture writes a request body to a folder for its session, and returns the
// file's name within the capture folder. Names sort by time. The folder is
// named by a digest because a session's id is the caller's text.
func (p *Proxy) capture(id string, body []byte) string {
	if p.config.CaptureDir == "" || !inCaptureSample(id, p.config.CaptureSample) {
		return ""
	}
	digest := session.Sum(id)
	name := path.Join(hex.EncodeToString(digest[:8]), time.Now().UTC().Format("20060102T150405.000000000")+"-"+rand.Text()[:4]+".json")
	file := filepath.Join(p.config.CaptureDir, filepath.FromSlash(name))
	err := os.MkdirAll(filepath.Dir(file), 0o700)
	if err == nil {
		if err = os.WriteFile(file, body, 0o600); err != nil {
			_ = os.Remove(file) // replay would stop at half a request
		}
	}
	if err != nil {
		p.log.Warn("a request could not be captured", "error", err)
		return ""
	}
	return name
}

// inCaptureSample depends on the id alone, so that replicas and restarts agree.
// The digest has its own label, to keep the sample independent of the A/B arms.
func inCaptureSample(id string, percent *int) bool {
	if percent == nil {
		return true
	}
	digest := session.Sum("capture sample", id)
	return int(binary.BigEndian.Uint64(digest[:8])%100) < *percent
}
