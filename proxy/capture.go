package proxy

import (
	"encoding/binary"

	"github.com/stateproxy/stateproxy/internal/storage/capture"
	"github.com/stateproxy/stateproxy/session"
)

// capture writes a request body to a folder for its session, and returns the
// file's name within the capture folder.
func (p *Proxy) capture(id string, body []byte) string {
	if p.config.CaptureDir == "" || !inCaptureSample(id, p.config.CaptureSample) {
		return ""
	}
	name, err := capture.Write(p.config.CaptureDir, id, body)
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
