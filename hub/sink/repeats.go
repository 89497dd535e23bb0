package sink

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"tidegate/internal/message"
)

// source is what numbers its records: one start of one gateway.
type source struct {
	gateway string
	epoch   message.Epoch
}

// run is consecutive numbers, with both ends.
type run struct{ first, last uint64 }

// runs are in order, and neither overlap nor touch.
type runs []run

// add returns the runs with seq in them, and whether it is new.
func (r runs) add(seq uint64) (_ runs, added bool) {
	// The first run that holds seq, ends just before it, or comes after it.
	i, _ := slices.BinarySearchFunc(r, seq, func(x run, seq uint64) int { return cmp.Compare(x.last+1, seq) })
	switch {
	case i == len(r) || seq+1 < r[i].first:
		return slices.Insert(r, i, run{seq, seq}), true
	case seq+1 == r[i].first:
		r[i].first = seq
	case seq <= r[i].last:
		return r, false
	case i+1 < len(r) && r[i+1].first == seq+1:
		r[i].last = r[i+1].last
		r = slices.Delete(r, i+1, i+2)
	default:
		r[i].last = seq
	}
	return r, true
}

// source is false for a record with no identity, which no hub stores.
func (r record) source() (_ source, ok bool) {
	if r.message == nil || r.message.Seq == 0 {
		return source{}, false
	}
	return source{r.gateway, r.message.Epoch}, true
}

// dropRepeats returns the records that the database has not had, and notes that it has them.
func dropRepeats(ctx context.Context, tx pgx.Tx, records []record) ([]record, error) {
	if len(records) == 0 {
		return nil, nil
	}
	copied, err := takeRuns(ctx, tx, records)
	if err != nil {
		return nil, err
	}
	fresh := make([]record, 0, len(records))
	for _, r := range records {
		added := true
		if from, ok := r.source(); ok {
			copied[from], added = copied[from].add(r.message.Seq)
		}
		if added {
			fresh = append(fresh, r)
		}
	}
	var text []byte
	for from, list := range copied {
		for _, r := range list {
			text = appendText(text, from.gateway)
			text = appendInteger(text, int64(from.epoch))
			text = appendInteger(text, int64(r.first))
			text = endRow(appendInteger(text, int64(r.last)))
		}
	}
	return fresh, copyRows(ctx, tx, "tidegate.copied (gateway, epoch, first_seq, last_seq)", text)
}

// takeRuns deletes and returns the runs that the records could fall in or join.
func takeRuns(ctx context.Context, tx pgx.Tx, records []record) (map[source]runs, error) {
	var gateways []string
	var epochs, lows, highs []int64
	index := map[source]int{}
	for _, r := range records {
		from, ok := r.source()
		if !ok {
			continue
		}
		seq := int64(r.message.Seq)
		if i, found := index[from]; found {
			lows[i] = min(lows[i], seq)
			highs[i] = max(highs[i], seq)
			continue
		}
		index[from] = len(gateways)
		gateways = append(gateways, from.gateway)
		epochs = append(epochs, int64(from.epoch))
		lows = append(lows, seq)
		highs = append(highs, seq)
	}
	// The statement is planned each time, since a plan from when the table was small would read all of it.
	rows, _ := tx.Query(ctx, `DELETE FROM tidegate.copied c
		USING unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[]) AS n (gateway, epoch, low, high)
		WHERE c.gateway = n.gateway AND c.epoch = n.epoch AND c.last_seq >= n.low - 1 AND c.first_seq - 1 <= n.high
		RETURNING c.gateway, c.epoch, c.first_seq, c.last_seq`, pgx.QueryExecModeDescribeExec, gateways, epochs, lows, highs)
	copied := map[source]runs{}
	var from source
	var r run
	_, err := pgx.ForEachRow(rows, []any{&from.gateway, &from.epoch, &r.first, &r.last}, func() error {
		copied[from] = append(copied[from], r)
		return nil
	})
	for _, list := range copied {
		slices.SortFunc(list, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	}
	return copied, err
}
