package sink

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// maxSeries bounds the ids that a sink remembers. It looks up the others again.
const maxSeries = 1 << 20

// series is one point of one device of one gateway.
type series struct{ gateway, device, point string }

// key is the same size for names of any length.
type key [sha256.Size]byte

func (s series) key() key {
	return sha256.Sum256(fmt.Appendf(nil, "%q%q%q", s.gateway, s.device, s.point))
}

// seriesIDs are the ids in tidegate.series. Some are wrong once a transaction has failed.
type seriesIDs map[series]int32

// learn gets the ids that the readings among records need, and adds the series that are new.
func (ids seriesIDs) learn(ctx context.Context, tx pgx.Tx, records []record) error {
	if len(ids) > maxSeries {
		clear(ids)
	}
	var keys [][]byte
	var gateways, devices, points []string
	unknown := map[key]series{}
	for _, r := range records {
		if !r.isReading() {
			continue
		}
		for _, point := range r.message.Schema.Names {
			s := series{r.gateway, r.message.Device, point}
			if _, found := ids[s]; found {
				continue
			}
			k := s.key()
			ids[s] = 0
			unknown[k] = s
			keys = append(keys, k[:])
			gateways = append(gateways, s.gateway)
			devices = append(devices, storable(s.device))
			points = append(points, storable(s.point))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	// ON CONFLICT would use up an id for each series that is there.
	_, err := tx.Exec(ctx, `INSERT INTO tidegate.series (key, gateway, device, point)
		SELECT * FROM unnest($1::bytea[], $2::text[], $3::text[], $4::text[]) AS n (key, gateway, device, point)
		WHERE NOT EXISTS (SELECT FROM tidegate.series s WHERE s.key = n.key)`,
		pgx.QueryExecModeDescribeExec, keys, gateways, devices, points)
	if err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, "SELECT key, id FROM tidegate.series WHERE key = ANY ($1)", pgx.QueryExecModeDescribeExec, keys)
	var found []byte
	var id int32
	result, err := pgx.ForEachRow(rows, []any{&found, &id}, func() error {
		ids[unknown[key(found)]] = id
		return nil
	})
	if err == nil && result.RowsAffected() != int64(len(keys)) {
		return fmt.Errorf("tidegate.series has %d of the %d rows that were just put in it", result.RowsAffected(), len(keys))
	}
	return err
}
