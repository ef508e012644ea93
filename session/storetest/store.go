// Package storetest checks implementations of session.Store and
// baseline.Ledger against the rules that the proxy relies on.
package storetest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stateproxy/stateproxy/session"
)

// OpenStore returns an empty store whose records expire after ttl, and a
// function that stores raw bytes under a key, as damage or a later release would.
type OpenStore func(t *testing.T, ttl time.Duration) (store session.Store, plant func(session.Key, []byte))

// TestStore runs each rule as a subtest, one at a time, on a store of its own.
func TestStore(t *testing.T, open OpenStore) {
	for _, rule := range []struct {
		name  string
		ttl   time.Duration
		check func(storeCase)
	}{
		{"a checkpoint comes back byte for byte", time.Hour, storeCase.roundTrip},
		{"no memory is shared with the caller", time.Hour, storeCase.isolation},
		{"thousands of keys are answered in order", time.Hour, storeCase.manyKeys},
		{"a stale write changes nothing", time.Hour, storeCase.compareAndSet},
		{"concurrent writers lose no update", time.Hour, storeCase.contention},
		{"a corrupt record counts as absent", time.Hour, storeCase.corruption},
		{"a newer record is never overwritten", time.Hour, storeCase.newerFormat},
		{"a lease has one holder", time.Hour, storeCase.leases},
		{"deleting a session spares the others", time.Hour, storeCase.deletion},
		{"pauses are kept by route", time.Hour, storeCase.pauses},
		{"checkpoints expire and pauses do not", shortTTL, storeCase.expiry},
	} {
		t.Run(rule.name, func(t *testing.T) {
			store, plant := open(t, rule.ttl)
			rule.check(storeCase{t, store, plant})
		})
	}
}

const shortTTL = 50 * time.Millisecond

// awkwardIDs are session names that a caller can send.
var awkwardIDs = []string{
	"a", "ab", "A", "a b", "a,b", `a"`, "*", "%", "a\x00b", "a\nb", "{slot}", "'; DROP TABLE sessions; --", "<script>", "日本語", "bad\xff\xfe", "!", "#",
}

type storeCase struct {
	*testing.T
	store session.Store
	plant func(session.Key, []byte)
}

func (c storeCase) get(keys ...session.Key) []*session.Checkpoint {
	c.Helper()
	found, err := c.store.Get(c.Context(), keys...)
	must(c, err)
	if len(found) != len(keys) {
		c.Fatalf("Get gave %d entries for %d keys", len(found), len(keys))
	}
	return found
}

// put reports whether the write won.
func (c storeCase) put(key session.Key, checkpoint session.Checkpoint) bool {
	c.Helper()
	stale, err := c.store.Put(c.Context(), session.Write{Key: key, Checkpoint: &checkpoint})
	must(c, err)
	return !stale[0]
}

func (c storeCase) roundTrip() {
	want := session.Checkpoint{
		Session: "s", Written: 1700000000, StateAt: "other", Watermark: 7, Covers: "c", Version: "v",
		State:    json.RawMessage(`{"z":12345678901234567890,"a":"\ud800 <b> é","n":1.50}`),
		Lineage:  session.Lineage{Chains: []string{"x", "y"}, Environment: "e", Proof: "p", Crossed: true, Heir: "h"},
		Progress: json.RawMessage(`{"rent":0.5}`),
	}
	key := session.Key(`t:{a}"\ *`)
	equal(c, "the create won", c.put(key, want), true)
	want.Format, want.Revision = session.Format, 1
	equal(c, "checkpoints", c.get(key, "absent", key), []*session.Checkpoint{&want, nil, &want})
	c.get()
	_, err := c.store.Put(c.Context())
	must(c, err)
}

func (c storeCase) isolation() {
	given := &session.Checkpoint{State: json.RawMessage(`{"n":1}`)}
	_, err := c.store.Put(c.Context(), session.Write{Key: "k", Checkpoint: given})
	must(c, err)
	equal(c, "the caller's revision", given.Revision, 0)
	given.State[5] = '2'
	c.get("k")[0].State[5] = '3'
	equal(c, "state", string(c.get("k")[0].State), `{"n":1}`)
}

func (c storeCase) manyKeys() {
	keys := make([]session.Key, 3000)
	var writes []session.Write
	for i := range keys {
		keys[i] = session.Key(fmt.Sprint("key", i))
		if i%100 == 1 {
			writes = append(writes, session.Write{Key: keys[i], Checkpoint: &session.Checkpoint{Watermark: i}})
		}
	}
	_, err := c.store.Put(c.Context(), writes...)
	must(c, err)
	for i, found := range c.get(keys...) {
		if (found != nil) != (i%100 == 1) || (found != nil && found.Watermark != i) {
			c.Fatalf("entry %d is %+v", i, found)
		}
	}
}

func (c storeCase) compareAndSet() {
	for revision := range int64(11) {
		equal(c, "the write won", c.put("k", session.Checkpoint{Revision: revision, Version: "kept"}), true)
	}
	write := func(key session.Key, revision int64) session.Write {
		return session.Write{Key: key, Checkpoint: &session.Checkpoint{Revision: revision, Version: "new"}}
	}
	stale, err := c.store.Put(c.Context(),
		write("k", 0), write("k", 1), write("fresh", 0), write("k", 12), write("absent", 1), write("fresh", 0))
	must(c, err)
	equal(c, "stale", stale, []bool{true, true, false, true, true, true})
	equal(c, "checkpoints", c.get("k", "fresh", "absent"), []*session.Checkpoint{
		{Format: session.Format, Revision: 11, Version: "kept"}, {Format: session.Format, Revision: 1, Version: "new"}, nil,
	})
}

func (c storeCase) contention() {
	const writers, increments = 6, 10
	c.put("k", session.Checkpoint{})
	concurrently(c, writers, func(int) error {
		for won := 0; won < increments; {
			found, err := c.store.Get(c.Context(), "k")
			if err != nil {
				return err
			}
			found[0].Watermark++
			stale, err := c.store.Put(c.Context(), session.Write{Key: "k", Checkpoint: found[0]})
			if err != nil {
				return err
			}
			if !stale[0] {
				won++
			}
		}
		return nil
	})
	equal(c, "increments", c.get("k")[0].Watermark, writers*increments)
}

func (c storeCase) corruption() {
	for i, record := range []string{"", "\x00\xffnoise", "{}", `{"format":1,"revision":3,"session":"s","sta`, `{"format":1,"revision":3,"watermark":"x"}`} {
		key := session.Key(strconv.Itoa(i))
		c.plant(key, []byte(record))
		equal(c, record+" read", c.get(key)[0], nil)
		equal(c, record+" updated", c.put(key, session.Checkpoint{Revision: 1}), false)
		equal(c, record+" created", c.put(key, session.Checkpoint{Version: "v"}), true)
		equal(c, record+" replaced", c.get(key)[0], &session.Checkpoint{Format: session.Format, Revision: 1, Version: "v"})
	}
}

func (c storeCase) newerFormat() {
	c.plant("k", fmt.Appendf(nil, `{"format":%d,"revision":1,"session":"s"}`, session.Format+1))
	for revision := range int64(2) {
		equal(c, "the write won", c.put("k", session.Checkpoint{Revision: revision}), false)
		equal(c, "checkpoint", c.get("k")[0], nil)
	}
}

func (c storeCase) leases() {
	lease := func(key session.Key, holder string, ttl time.Duration) bool {
		granted, err := c.store.Lease(c.Context(), key, holder, ttl)
		must(c, err)
		return granted
	}
	c.put("k", session.Checkpoint{})
	equal(c, "a free lease", lease("k", "a", time.Hour), true)
	must(c, c.store.Release(c.Context(), "k", "b"))
	equal(c, "a lease that a stranger released", lease("k", "b", time.Hour), false)
	equal(c, "another key", lease("other", "b", time.Hour), true)
	equal(c, "one's own lease", lease("k", "a", time.Hour), true)
	must(c, c.store.Release(c.Context(), "k", "a"))
	equal(c, "a released lease", lease("k", "b", shortTTL), true)
	lease("extended", "a", shortTTL)
	lease("extended", "a", time.Hour)
	time.Sleep(2 * shortTTL)
	equal(c, "an expired lease", lease("k", "a", time.Hour), true)
	equal(c, "an extended lease", lease("extended", "b", time.Hour), false)
	equal(c, "the leased checkpoint is intact", c.get("k")[0] != nil, true)
}

func (c storeCase) deletion() {
	var keys []session.Key
	for i, id := range awkwardIDs {
		for _, step := range []string{"first", "second"} {
			keys = append(keys, session.Key(fmt.Sprint(step, i)))
			c.put(keys[len(keys)-1], session.Checkpoint{Session: id, State: json.RawMessage(`{"session":"a"}`)})
		}
	}
	for deleted, id := range awkwardIDs {
		must(c, c.store.DeleteSession(c.Context(), id))
		for i, found := range c.get(keys...) {
			equal(c, fmt.Sprintf("%q is there after deleting %q", awkwardIDs[i/2], id), found != nil, i/2 > deleted)
		}
	}
}

func (c storeCase) pauses() {
	for _, step := range []struct {
		route  string
		paused bool
		want   []string
	}{
		{"b", false, nil},
		{"b", true, []string{"b"}},
		{"b", true, []string{"b"}},
		{"a", true, []string{"a", "b"}},
		{session.AllRoutes, true, []string{session.AllRoutes, "a", "b"}},
		{"a", false, []string{session.AllRoutes, "b"}},
		{session.AllRoutes, false, nil},
	} {
		must(c, c.store.SetPaused(c.Context(), step.route, step.paused))
		equal(c, "paused routes", c.paused(), step.want)
	}
}

func (c storeCase) paused() []string {
	routes, err := c.store.Paused(c.Context())
	must(c, err)
	return slices.Sorted(slices.Values(routes))
}

func (c storeCase) expiry() {
	c.put("k", session.Checkpoint{})
	must(c, c.store.SetPaused(c.Context(), "a", true))
	time.Sleep(2 * shortTTL)
	equal(c, "checkpoint", c.get("k")[0], nil)
	equal(c, "an update won", c.put("k", session.Checkpoint{Revision: 1}), false)
	equal(c, "a create won", c.put("k", session.Checkpoint{}), true)
	equal(c, "paused routes", c.paused(), []string{"a"})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		gotJSON, _ := json.Marshal(got)
		wantJSON, _ := json.Marshal(want)
		t.Fatalf("%s:\n got %s\nwant %s", what, gotJSON, wantJSON)
	}
}

func concurrently(t testing.TB, workers int, work func(worker int) error) {
	t.Helper()
	var group errgroup.Group
	for i := range workers {
		group.Go(func() error { return work(i) })
	}
	must(t, group.Wait())
}
