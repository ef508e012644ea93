package lineage

import (
	"context"
	"encoding/hex"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/session"
)

// MaxName bounds a session's id, in bytes.
const MaxName = 200

// A name that a caller chose is the id of its first tenant's session. Any other
// tenant's id is the name with a suffix. A record of its owner keeps each id.

// ids lists those that a tenant's name may have.
func ids(tenant, name string) (plain, suffixed string) {
	return name, withSuffix(tenant, name, 4)
}

func withSuffix(tenant, name string, bytes int) string {
	digest := session.Sum("suffix", tenant, name)
	suffix := "~" + hex.EncodeToString(digest[:bytes])
	return strings.ToValidUTF8(name[:min(len(name), MaxName-len(suffix))], "") + suffix
}

func ownerKey(id string) session.Key {
	return session.Key("owner:" + session.Sum("owner", id).String())
}

// ownerMark differs for each id, so that it does not link a tenant's sessions.
func ownerMark(tenant, id string) string { return session.Sum("owned", tenant, id).String() }

// ownerKeys are the records that Own reads for the names that are not empty.
func ownerKeys(tenant string, names ...string) (keys []session.Key) {
	for _, name := range names {
		if name != "" {
			plain, suffixed := ids(tenant, name)
			keys = append(keys, ownerKey(plain), ownerKey(suffixed))
		}
	}
	return keys
}

// Own returns the id of the tenant's session of that name, and "" for no name.
// It needs no round trip where Find has read the owner's record and that is fresh.
func (t *Tracker) Own(ctx context.Context, tenant, name string, found *Found) string {
	if name == "" {
		return ""
	}
	plain, suffixed := ids(tenant, name)
	plainOwner, read := found.records[ownerKey(plain)]
	suffixedOwner := found.records[ownerKey(suffixed)]
	if !read {
		owners := t.Get(ctx, ownerKey(plain), ownerKey(suffixed))
		plainOwner, suffixedOwner = owners[0], owners[1]
	}
	// A checkpoint is the tenant's own, so its id stands whatever the records
	// say. It may be older than they are, or have been imported.
	switch {
	case found.Session == plain:
		t.keep(ctx, tenant, plain, plainOwner)
		return plain
	case found.Session == suffixed, suffixedOwner != nil && suffixedOwner.Covers == ownerMark(tenant, suffixed):
		t.keep(ctx, tenant, suffixed, suffixedOwner)
		return suffixed
	case t.keep(ctx, tenant, plain, plainOwner):
		return plain
	case t.keep(ctx, tenant, suffixed, suffixedOwner):
		return suffixed
	}
	// A third tenant has chosen the suffixed id as its name.
	return withSuffix(tenant, name, 16)
}

// keep takes an id that has no owner or renews the tenant's hold on it, and
// reports whether the tenant has it.
func (t *Tracker) keep(ctx context.Context, tenant, id string, owner *session.Checkpoint) bool {
	mark := ownerMark(tenant, id)
	record := &session.Checkpoint{Session: id, Covers: mark}
	if owner != nil {
		if owner.Covers == mark && time.Since(time.Unix(owner.Written, 0)) > refreshAge(t.primary) {
			record.Revision = owner.Revision
			t.Put(ctx, session.Write{Key: ownerKey(id), Checkpoint: record})
		}
		return owner.Covers == mark
	}
	if stale := t.Put(ctx, session.Write{Key: ownerKey(id), Checkpoint: record}); !stale[0] {
		return true
	}
	winner := t.Get(ctx, ownerKey(id))[0]
	return winner == nil || winner.Covers == mark
}
