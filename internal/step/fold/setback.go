package fold

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/stateproxy/stateproxy/internal/step/upstream"
	"github.com/stateproxy/stateproxy/session"
)

const (
	// A fold is held back once it has failed this often, or has been futile this often.
	failuresToHold, futileToHold = 3, 2
	// The SDKs ignore a Retry-After above a minute.
	longestWait     = time.Minute
	longestHopeless = 10 * time.Minute
)

// setback counts the failures in a row of a fold that a request waits for. A
// request that fails leaves no checkpoint, so its retries find the count here.
type setback struct {
	Failures int `json:"failures,omitzero"`
	Futile   int `json:"futile,omitzero"`
	// At is the last failure's time, in Unix milliseconds.
	At    int64  `json:"at,omitzero"`
	Cause string `json:"cause,omitzero"`
}

// setbackKey goes by the newest reply and the exchange before it. It stays the same
// when the user adds a message, and when an agent's compaction drops the oldest ones.
func (j *Job) setbackKey() session.Key {
	chain := j.Input.History.Chain
	last, before := j.Input.Request.Turn(chain.Len()), j.Input.Request.Turn(max(chain.Len()-1, 0))
	return chain.Key("setback", j.Input.Model, j.Input.History.Header, last.Reply.String(), last.CallID, before.Reply.String(), before.Results.String())
}

func (s setback) hopeless() bool { return s.Futile >= futileToHold }

// wait is the time from the last failure to the next try.
func (s setback) wait() time.Duration {
	longest := longestWait
	if s.hopeless() {
		longest = longestHopeless
	}
	return min(time.Second<<min(s.Failures-1, 16), longest)
}

// hold is the answer to a try that comes too soon, or nil.
func (s setback) hold() *Failure {
	if s.Failures < failuresToHold && !s.hopeless() {
		return nil
	}
	left := time.Until(time.UnixMilli(s.At).Add(s.wait()))
	if left <= 0 {
		return nil
	}
	return &Failure{Cause: errors.New(s.Cause), Wait: left, Hopeless: s.hopeless()}
}

func (s setback) after(err error) setback {
	s.Failures++
	if futile(err) {
		s.Futile++
	}
	s.At, s.Cause = time.Now().UnixMilli(), upstream.WithoutURL(err).Error()
	return s
}

// runAwaited runs a fold that a request waits for, unless its last failures are too recent.
func (f *folding) runAwaited(ctx context.Context) error {
	key := f.job.setbackKey()
	// Retries that overlap take turns, so that each sees the failure of the one before.
	turn, err := f.runner.lease(ctx, key)
	if err != nil {
		return err
	}
	defer turn.release()
	past := recorded[setback](f.runner.Tracker.Get(ctx, key)[0])
	if held := past.hold(); held != nil {
		return held
	}
	err = f.runGuarded(ctx)
	if err == nil && past.Failures > 0 {
		f.runner.Tracker.Replace(ctx, key, session.Checkpoint{})
	}
	if err == nil || errors.Is(err, errWithheld) || errors.Is(err, errLeaseLost) || ctx.Err() != nil {
		return err
	}
	if f.advanced {
		past = setback{}
	}
	now := past.after(err)
	f.runner.Tracker.Replace(ctx, key, session.Checkpoint{Progress: encoded(now)})
	return &Failure{Cause: err, Wait: now.wait(), Hopeless: now.hopeless()}
}

func encoded[Count setback | breaker | bookmark](count Count) []byte {
	stored, _ := json.Marshal(count) // numbers and strings always encode
	return stored
}

// recorded starts the count afresh where there is none, or it cannot be read.
func recorded[Count setback | breaker | bookmark](record *session.Checkpoint) (count Count) {
	if record != nil {
		_ = json.Unmarshal(record.Progress, &count)
	}
	return count
}
