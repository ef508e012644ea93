package redis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/stateproxy/stateproxy/internal/storage/books"
	"github.com/stateproxy/stateproxy/session"
)

const (
	checkpointPrefix = "stateproxy:c:"
	leasePrefix      = "stateproxy:lease:"
	pausedKey        = "stateproxy:paused"
)

// Get implements session.Store.
func (s *Store) Get(ctx context.Context, keys ...session.Key) ([]*session.Checkpoint, error) {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = checkpointPrefix + string(key)
	}
	replies, err := s.records(ctx, names)
	if err != nil {
		return nil, err
	}
	found := make([]*session.Checkpoint, len(keys))
	for i, reply := range replies {
		found[i] = books.Readable(recordOf(reply))
	}
	return found, nil
}

func (s *Store) records(ctx context.Context, names []string) (replies []any, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	if s.cluster != nil {
		return s.perKey(ctx, len(names), func(pipe goredis.Pipeliner, i int) *goredis.Cmd {
			return pipe.Do(ctx, "get", names[i])
		})
	}
	err = s.within(ctx, func(ctx context.Context) error {
		replies, err = s.client.MGet(ctx, names...).Result()
		return err
	})
	return replies, err
}

// perKey sends a command for each of n keys. In a Cluster that is one round
// trip to each node, all at once.
func (s *Store) perKey(ctx context.Context, n int, queue func(goredis.Pipeliner, int) *goredis.Cmd) ([]any, error) {
	commands := make([]*goredis.Cmd, n)
	err := s.pipeline(ctx, func(pipe goredis.Pipeliner) {
		for i := range commands {
			commands[i] = queue(pipe, i)
		}
	})
	replies := make([]any, n)
	for i, command := range commands {
		replies[i] = command.Val()
	}
	return replies, err
}

// swapSource sets each key that begins with the bytes expected of it, or is
// absent where none are. It answers 1 for those, and otherwise what is stored.
// ARGV is the expiry, then the expected bytes and the record for each key.
const swapSource = `local replies = {}
for i, key in ipairs(KEYS) do
	local expected, stored = ARGV[2*i], redis.pcall('GET', key)
	if type(stored) ~= 'string' then stored = '' end
	if stored == expected or (expected ~= '' and stored:sub(1, #expected) == expected) then
		redis.call('SET', key, ARGV[2*i+1], 'PX', ARGV[1])
		stored = 1
	end
	replies[i] = stored
end
return replies`

var swapScript = goredis.NewScript(swapSource)

type swap struct {
	key              string
	expected, record []byte
}

// Put implements session.Store. Only a corrupt record costs a second round
// trip: Redis cannot judge it, so it is replaced once Decode has refused it.
func (s *Store) Put(ctx context.Context, writes ...session.Write) ([]bool, error) {
	records, err := books.EncodeWrites(writes)
	if err != nil || len(writes) == 0 {
		return nil, err
	}
	swaps := make([]swap, len(writes))
	for i, w := range writes {
		swaps[i] = swap{checkpointPrefix + string(w.Key), header(w.Checkpoint.Revision), records[i]}
	}
	replies, err := s.swap(ctx, swaps)
	if err != nil {
		return nil, err
	}
	stale := make([]bool, len(writes))
	for i, reply := range replies {
		stored := recordOf(reply)
		if stored != nil && books.Replaces(writes[i].Checkpoint.Revision, stored) {
			again, err := s.swap(ctx, []swap{{swaps[i].key, stored, records[i]}})
			if err != nil {
				return nil, err
			}
			stored = recordOf(again[0])
		}
		stale[i] = stored != nil
	}
	return stale, nil
}

var headerStart = fmt.Sprintf(`{"format":%d,"revision":`, session.Format)

// header is how a record at that revision begins.
func header(revision int64) []byte {
	if revision == 0 {
		return nil
	}
	return append(strconv.AppendInt([]byte(headerStart), revision, 10), ',')
}

func (s *Store) swap(ctx context.Context, swaps []swap) ([]any, error) {
	if s.cluster != nil {
		// A pipeline cannot fall back from EVALSHA on a node that lacks the script.
		replies, err := s.perKey(ctx, len(swaps), func(pipe goredis.Pipeliner, i int) *goredis.Cmd {
			return pipe.Eval(ctx, swapSource, []string{swaps[i].key}, s.ttlMillis, swaps[i].expected, swaps[i].record)
		})
		var flat []any
		for _, reply := range replies {
			flat = append(flat, listOf(reply)...)
		}
		return counted(flat, len(swaps), err)
	}
	keys := make([]string, len(swaps))
	args := append(make([]any, 0, 1+2*len(swaps)), s.ttlMillis)
	for i, w := range swaps {
		keys[i], args = w.key, append(args, w.expected, w.record)
	}
	reply, err := s.run(ctx, swapScript, keys, args...)
	return counted(listOf(reply), len(swaps), err)
}

func listOf(reply any) []any {
	list, _ := reply.([]any)
	return list
}

func counted(replies []any, want int, err error) ([]any, error) {
	if err == nil && len(replies) != want {
		err = errors.New("redis: a reply has the wrong length")
	}
	return replies, err
}

// DeleteSession implements session.Store. It reads every checkpoint, because
// an index by session would cost each request a write to serve a rare command.
func (s *Store) DeleteSession(ctx context.Context, id string) error {
	quoted, err := books.Encode(id)
	if err != nil {
		return err
	}
	owner := append([]byte(`"session":`), quoted...)
	if s.cluster == nil {
		return s.deleteOwned(ctx, s.client, owner)
	}
	return s.cluster.ForEachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		return s.deleteOwned(ctx, node, owner)
	})
}

func (s *Store) deleteOwned(ctx context.Context, node goredis.Cmdable, owner []byte) error {
	for cursor := uint64(0); ; {
		var names []string
		err := s.within(ctx, func(ctx context.Context) (err error) {
			names, cursor, err = node.Scan(ctx, cursor, checkpointPrefix+"*", 500).Result()
			return err
		})
		if err != nil {
			return err
		}
		replies, err := s.records(ctx, names)
		if err != nil {
			return err
		}
		err = s.pipeline(ctx, func(pipe goredis.Pipeliner) {
			for i, reply := range replies {
				// The session follows the format and the revision, also in a record
				// whose end is corrupt.
				if fields := bytes.SplitN(recordOf(reply), []byte(","), 3); len(fields) == 3 && bytes.HasPrefix(fields[2], owner) {
					pipe.Del(ctx, names[i])
				}
			}
		})
		if err != nil || cursor == 0 {
			return err
		}
	}
}

var leaseScript = goredis.NewScript(`local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return false end
return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])`)

// Lease implements session.Store.
func (s *Store) Lease(ctx context.Context, key session.Key, holder string, ttl time.Duration) (bool, error) {
	reply, err := s.run(ctx, leaseScript, []string{leasePrefix + string(key)}, holder, max(ttl.Milliseconds(), 1))
	return err == nil && reply != nil, err
}

var releaseScript = goredis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])`)

// Release implements session.Store.
func (s *Store) Release(ctx context.Context, key session.Key, holder string) error {
	_, err := s.run(ctx, releaseScript, []string{leasePrefix + string(key)}, holder)
	return err
}

// SetPaused implements session.Store.
func (s *Store) SetPaused(ctx context.Context, route string, paused bool) error {
	return s.within(ctx, func(ctx context.Context) error {
		switch {
		case paused:
			return s.client.SAdd(ctx, pausedKey, route).Err()
		case route == session.AllRoutes:
			return s.client.Del(ctx, pausedKey).Err()
		}
		return s.client.SRem(ctx, pausedKey, route).Err()
	})
}

// Paused implements session.Store.
func (s *Store) Paused(ctx context.Context) (routes []string, err error) {
	err = s.within(ctx, func(ctx context.Context) error {
		routes, err = s.client.SMembers(ctx, pausedKey).Result()
		return err
	})
	slices.Sort(routes)
	return routes, err
}
