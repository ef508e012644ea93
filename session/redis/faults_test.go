//go:build unix

package redis

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
	"github.com/stateproxy/stateproxy/session"
)

func create(t *testing.T, s *Store, id string) error {
	_, err := s.Put(t.Context(), session.Write{Key: session.Key(id), Checkpoint: &session.Checkpoint{Session: id}})
	return err
}

func appendStep(t *testing.T, s *Store, id string) error {
	return s.Append(t.Context(), baseline.Call{ID: "1", Session: id, Kind: baseline.KindAgent})
}

func recovers(t *testing.T, s *Store, id string) {
	t.Helper()
	redistest.Eventually(t, "the store to recover", func() bool { return create(t, s, id) == nil && appendStep(t, s, id) == nil })
}

func failsEverywhere(t *testing.T, s *Store, cause string) {
	t.Helper()
	_, getErr := s.Get(t.Context(), "k")
	_, listErr := s.Sessions(t.Context(), baseline.Query{})
	for _, err := range []error{getErr, listErr, create(t, s, "k"), appendStep(t, s, "k")} {
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), redistest.Password) {
			t.Errorf("got %v, want an error about %q without the password", err, cause)
		}
	}
}

func TestOutagesGiveErrorsAndThenHeal(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	s := open(t, server.URL+"?timeout=200ms", time.Hour)
	failsEverywhere(t, s, "redis: ")
	server.Restart()
	recovers(t, s, "started")

	server.Pause()
	failsEverywhere(t, s, "redis: ")
	server.Resume()
	recovers(t, s, "resumed")

	server.Restart()
	recovers(t, s, "without its scripts")
}

func TestFullRedisRefusesWholeBatchesAndStillDeletes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL+"?"+patient, time.Hour)
	recovers(t, s, "old")
	server.Do("CONFIG", "SET", "maxmemory", "1")
	for _, err := range []error{create(t, s, "new"), appendStep(t, s, "new")} {
		if err == nil || !strings.Contains(err.Error(), "raise maxmemory") {
			t.Errorf("got %v", err)
		}
	}
	if overview, err := s.Overview(t.Context()); err != nil || overview.Totals.Steps != 1 || overview.Sessions != 1 {
		t.Errorf("got %+v, %v", overview, err)
	}
	must(t, s.DeleteSession(t.Context(), "old"))
	must(t, s.Forget(t.Context(), "old"))
	for _, key := range server.Do("KEYS", "*").([]any) {
		if key != totalsKey && !strings.Contains(fmt.Sprint(key), "{ledger}:split") {
			t.Errorf("Redis still holds %s, beside the totals", key)
		}
	}
}

func TestSentinelFailOverKeepsReplicatedRecords(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	s := open(t, sentinel.URL, time.Hour)
	recovers(t, s, "before")
	redistest.Eventually(t, "replication", func() bool { return sentinel.Replica.Do("EXISTS", sessionPrefix+"before") == int64(1) })
	sentinel.FailOver()
	recovers(t, s, "after")
	found, err := s.Get(t.Context(), "before", "after")
	must(t, err)
	if overview, err := s.Overview(t.Context()); err != nil || overview.Totals.Steps != 2 || found[0] == nil || found[1] == nil {
		t.Errorf("got %v and %+v, %v", found, overview, err)
	}
}

func TestClusterSpreadsCheckpointsAndReportsALostNode(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s := open(t, cluster.URL, time.Hour)
	keys := make([]session.Key, 30)
	for i := range keys {
		keys[i] = session.Key(fmt.Sprint(i))
		recovers(t, s, string(keys[i]))
	}
	if _, err := open(t, cluster.Nodes[0].URL, time.Hour).Get(t.Context(), keys...); err == nil || !strings.Contains(err.Error(), "cluster=true") {
		t.Errorf("without cluster=true: %v", err)
	}
	for _, node := range cluster.Nodes {
		node.Pause()
		if _, err := s.Get(t.Context(), keys...); err == nil {
			t.Errorf("the keys of stalled node %s passed for absent", node.Addr)
		}
		node.Resume()
	}
}

func TestExpiredSessionsLeaveTheIndex(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	lasting := open(t, server.URL+"?"+patient, time.Hour)
	must(t, appendStep(t, lasting, "a"))
	must(t, appendStep(t, open(t, server.URL+"?"+patient, time.Millisecond), "brief"))
	time.Sleep(10 * time.Millisecond)
	must(t, appendStep(t, lasting, "b"))
	held := fmt.Sprint(server.Do("ZRANGE", indexKey, 0, -1), server.Do("HKEYS", entriesKey), server.Do("ZRANGE", expiryKey, 0, -1))
	if strings.Contains(held, "brief") || !strings.Contains(held, sessionPrefix+"a") {
		t.Errorf("the index holds %s", held)
	}
}

func TestKeysOfTheWrongTypeAreReplaced(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("LPUSH", checkpointPrefix+"k", "x")
	server.Do("LPUSH", sessionPrefix+"k", "x")
	s := open(t, server.URL+"?"+patient, time.Hour)
	must(t, create(t, s, "k"))
	must(t, appendStep(t, s, "k"))
	if _, err := s.Session(t.Context(), "k"); err != nil || server.Do("TYPE", checkpointPrefix+"k") != "string" {
		t.Errorf("a key was not replaced: %v", err)
	}
}

func TestCredentialsAndCertificatesAreChecked(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	changed := func(change func(*url.URL, url.Values)) *Store {
		u, err := url.Parse(server.URL + "&" + patient)
		must(t, err)
		query := u.Query()
		change(u, query)
		u.RawQuery = query.Encode()
		return open(t, u.String(), time.Hour)
	}
	failsEverywhere(t, changed(func(u *url.URL, _ url.Values) { u.User = url.UserPassword("nobody", redistest.Password) }), "check the user and password")
	failsEverywhere(t, changed(func(_ *url.URL, q url.Values) { q.Del("ca_file") }), "certificate")
	failsEverywhere(t, changed(func(_ *url.URL, q url.Values) { q.Set("server_name", "other") }), "certificate")

	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte(redistest.Password+"\n"), 0o600))
	must(t, create(t, changed(func(u *url.URL, q url.Values) { u.User = url.User("stateproxy"); q.Set("password_file", file) }), "k"))
}

func TestGetAndPutAreOneCommandEach(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL+"?"+patient, time.Hour)
	must(t, create(t, s, "loads the script"))
	server.Do("CONFIG", "RESETSTAT")
	_, err := s.Put(t.Context(), session.Write{Key: "a", Checkpoint: &session.Checkpoint{}}, session.Write{Key: "b", Checkpoint: &session.Checkpoint{}})
	must(t, err)
	_, err = s.Get(t.Context(), "a", "b", "c")
	must(t, err)
	// The script's own GET and SET are counted too.
	stats := server.Do("INFO", "commandstats").(string)
	for _, want := range []string{"_evalsha:calls=1,", "_mget:calls=1,", "_get:calls=2,", "_set:calls=2,"} {
		if !strings.Contains(stats, want) {
			t.Errorf("no %s in\n%s", want, stats)
		}
	}
}
