package launch

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/internal/step/chain"
	"github.com/stateproxy/stateproxy/internal/step/downstream"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/proxy"
)

const (
	probeTimeout = 2 * time.Second
	endTimeout   = 15 * time.Second
)

// joiner is the private proxy's transport. It leaves the work to an upstream
// that is itself a stateproxy, and notes the sessions which that one reports.
type joiner struct {
	next  http.RoundTripper
	token string
	// asked holds the headers for the run's own --mode and --skill.
	asked map[string]string

	mu sync.Mutex
	// isProxy is by base URL, and joined by host.
	isProxy map[string]bool
	joined  map[string]*joinedProxy
}

type joinedProxy struct {
	base     *url.URL
	sessions map[string]bool
}

func newJoiner(options Options) *joiner {
	asked := map[string]string{"X-Stateproxy-Mode": options.Mode, "X-Stateproxy-Skill": options.Skill}
	return &joiner{token: rand.Text(), asked: asked, isProxy: map[string]bool{}, joined: map[string]*joinedProxy{}}
}

func (j *joiner) install(c *proxy.Config) {
	j.next = c.Transport
	if j.next == nil {
		j.next = proxy.NewTransport()
	}
	c.Transport = j
}

// Join implements chain.Joiner.
func (j *joiner) Join(ctx context.Context, base *url.URL, header http.Header) bool {
	if provider.Hosted(base.Hostname()) || !j.probe(ctx, base) {
		return false
	}
	header.Set(chain.HeaderRun, j.token)
	for name, value := range j.asked {
		if value != "" && header.Get(name) == "" {
			header.Set(name, value)
		}
	}
	return true
}

// probe asks each upstream once, so that a run's sessions stay with one proxy.
func (j *joiner) probe(ctx context.Context, base *url.URL) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if is, known := j.isProxy[base.String()]; known {
		return is
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	is := false
	if response, err := j.send(ctx, http.MethodGet, base, http.Header{}, nil); err == nil {
		is = response.Header.Get(downstream.HeaderAction) != ""
		_ = response.Body.Close()
	}
	j.isProxy[base.String()] = is
	if is && j.joined[base.Host] == nil {
		j.joined[base.Host] = &joinedProxy{base, map[string]bool{}}
	}
	return is
}

func (j *joiner) send(ctx context.Context, method string, base *url.URL, header http.Header, body []byte) (*http.Response, error) {
	target := url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path + chain.Path}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	return j.next.RoundTrip(request)
}

// RoundTrip implements http.RoundTripper.
func (j *joiner) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := j.next.RoundTrip(request)
	if err != nil || request.Header.Get(chain.HeaderRun) == "" {
		return response, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if id := response.Header.Get(downstream.HeaderSession); id != "" {
		j.joined[request.URL.Host].sessions[id] = true
	}
	return response, nil
}

// finish gives each joined proxy the outcome, and adds its figures to result.
func (j *joiner) finish(ctx context.Context, result *Result) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, host := range slices.Sorted(maps.Keys(j.joined)) {
		result.Joined = append(result.Joined, host)
		summary, err := j.end(ctx, j.joined[host], result.ExitCode == 0)
		if err != nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the stateproxy at %s did not take the outcome or give its figures: %v", host, err))
			continue
		}
		result.Sessions = append(result.Sessions, summary.Sessions...)
		result.Totals.Add(&summary.Totals)
	}
}

func (j *joiner) end(ctx context.Context, joined *joinedProxy, success bool) (summary chain.Summary, err error) {
	ctx, cancel := context.WithTimeout(ctx, endTimeout)
	defer cancel()
	body, err := json.Marshal(chain.End{Sessions: slices.Sorted(maps.Keys(joined.sessions)), Success: success})
	if err != nil {
		return summary, err
	}
	response, err := j.send(ctx, http.MethodPost, joined.base, http.Header{chain.HeaderRun: {j.token}, "Content-Type": {"application/json"}}, body)
	if err != nil {
		return summary, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return summary, fmt.Errorf("it answered %s; it may be an older version, or its store may be down", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&summary)
	return summary, err
}
