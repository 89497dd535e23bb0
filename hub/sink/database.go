package sink

import (
	"context"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

//go:embed schema.sql
var schema string

const (
	layoutVersion = 1
	// writeLock is the advisory lock that every writing transaction takes. It spells "tidegate".
	writeLock = 0x7469646567617465
)

// sessionSettings have the server drop a sink that has frozen or been cut off, so that another can take over.
const sessionSettings = `SET idle_session_timeout = '60s'; SET idle_in_transaction_session_timeout = '60s';
	SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
	SET tcp_user_timeout = 60000; SET default_transaction_isolation = 'read committed'`

// ErrUnsuitable marks a database that waiting will not mend.
var ErrUnsuitable = errors.New("cannot use this database")

// Database says how to reach PostgreSQL.
type Database struct{ config *pgx.ConnConfig }

// ParseDatabase reads a connection string. What it leaves out comes from the PG variables and ~/.pgpass, as for psql.
func ParseDatabase(url string) (Database, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The library's message may quote the password.
		return Database{}, errors.New("it must be a URL such as postgres://user:password@host/database, " +
			"with punctuation in a password percent-encoded, and any files that it names readable")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	config.RuntimeParams["application_name"] = "tidegate-hub"
	config.RuntimeParams["client_encoding"] = "UTF8"
	return Database{config}, nil
}

// open connects, and creates the tables if need be.
func (d Database) open(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, d.config)
	if err == nil {
		err = prepare(ctx, conn)
		if err != nil {
			closeDatabase(conn)
		}
	}
	const badLogin, noSuchDatabase, notAllowed = "28", "3D", "42501"
	if hasCode(err, badLogin, noSuchDatabase, notAllowed) {
		return nil, fmt.Errorf("%w: %w", ErrUnsuitable, err)
	}
	return conn, err
}

func closeDatabase(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

func prepare(ctx context.Context, conn *pgx.Conn) error {
	var version int
	var encoding string
	const ask = "SELECT current_setting('server_version_num')::integer / 10000, current_setting('server_encoding')"
	if err := conn.QueryRow(ctx, ask).Scan(&version, &encoding); err != nil {
		return err
	}
	if version < 14 {
		return fmt.Errorf("%w: it is PostgreSQL %d, and the sink needs 14 or later", ErrUnsuitable, version)
	}
	if encoding != "UTF8" {
		return fmt.Errorf("%w: its encoding is %s, which cannot hold all text; make one with `createdb -E UTF8 -T template0`",
			ErrUnsuitable, encoding)
	}
	if _, err := conn.Exec(ctx, sessionSettings); err != nil {
		return err
	}
	return writing(ctx, conn, func(tx pgx.Tx) error {
		var exists bool
		const find = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'tidegate' AND tablename = 'layout')"
		if err := tx.QueryRow(ctx, find).Scan(&exists); err != nil {
			return err
		}
		if !exists {
			_, err := tx.Exec(ctx, schema)
			return err
		}
		var layout int
		if err := tx.QueryRow(ctx, "SELECT version FROM tidegate.layout").Scan(&layout); err != nil {
			return err
		}
		if layout != layoutVersion {
			return fmt.Errorf("%w: its tables have layout %d, and this hub knows only %d", ErrUnsuitable, layout, layoutVersion)
		}
		return nil
	})
}

// writing runs a transaction while no other sink does.
func writing(ctx context.Context, conn *pgx.Conn, do func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(writeLock)); err != nil {
			return err
		}
		return do(tx)
	})
}

// hasCode reports whether the server sent err, with an SQLSTATE that begins with one of the prefixes.
func hasCode(err error, prefixes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	for _, prefix := range prefixes {
		if ok && strings.HasPrefix(refusal.Code, prefix) {
			return true
		}
	}
	return false
}
