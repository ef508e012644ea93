package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/storage/books"
)

// A store may have been made without this table. Adding it leaves the version
// as it is, since a release that does not know the table still reads the rest.
const splitSchema = "CREATE TABLE IF NOT EXISTS splits (key TEXT PRIMARY KEY, record BLOB NOT NULL)"

// Split implements baseline.SplitLedger.
func (s *Store) Split(ctx context.Context, since, until time.Time) ([]baseline.Part, error) {
	return books.ReadSplit(ctx, tables{s}, since, until)
}

func (w *writer) addSplits(splits books.Splits) error {
	for _, split := range splits.List() {
		var key string
		var stored []byte
		first, second := split.Places[0], split.Places[1]
		err := w.scan(`SELECT chosen, (SELECT record FROM splits WHERE key = chosen) FROM (SELECT CASE
			WHEN EXISTS (SELECT 1 FROM splits WHERE key = ?3) THEN ?3
			WHEN (SELECT count(*) FROM splits WHERE key > ?1 AND key < ?2) < ?4 THEN ?3
			WHEN EXISTS (SELECT 1 FROM splits WHERE key = ?5) THEN ?5
			WHEN (SELECT count(*) FROM splits WHERE key > ?1 AND key < ?2) < ?6 THEN ?5
			ELSE ?7 END AS chosen)`,
			[]any{split.After, split.Before, first.Key, first.Room, second.Key, second.Room, split.Overflow}, &key, &stored)
		if err != nil {
			return err
		}
		sum, err := books.AddTotals(stored, split.Delta)
		if err != nil {
			return err
		}
		if err := w.exec("INSERT INTO splits VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2", key, sum); err != nil {
			return err
		}
	}
	return nil
}

func (t tables) Splits(ctx context.Context, after, before string) (records []books.SplitRecord, err error) {
	err = t.store.read(ctx, func(rows *sql.Rows) error {
		var record books.SplitRecord
		err := rows.Scan(&record.Key, &record.Totals)
		records = append(records, record)
		return err
	}, "SELECT key, record FROM splits WHERE key > ? AND key < ? ORDER BY key", after, before)
	return records, err
}
