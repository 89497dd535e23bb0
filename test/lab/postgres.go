package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Postgres is Debian's PostgreSQL, with its default settings, in a folder of its own.
type Postgres struct {
	*Process
	Address string

	t        testing.TB
	programs string
	dir      string
	owner    *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses to
}

// NewPostgres starts a server that keeps its data across restarts.
func NewPostgres(t testing.TB) *Postgres {
	t.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		t.Fatal("this needs Debian's package postgresql")
	}
	// The folders above t.TempDir are closed to other users.
	dir, err := os.MkdirTemp("", "tidegate-postgres-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	db := &Postgres{t: t, Address: FreeAddress(t), programs: filepath.Dir(installed[len(installed)-1]), dir: dir}
	if os.Getuid() == 0 {
		account, err := user.Lookup("postgres")
		Must(t, err)
		uid, _ := strconv.Atoi(account.Uid)
		gid, _ := strconv.Atoi(account.Gid)
		db.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		Must(t, os.Chown(dir, uid, gid))
	}
	Must(t, Start(t, db.command("initdb", "--no-sync", "--auth=trust", "--username=lab", "-E", "UTF8", "--locale=C")).Wait())
	db.Start()
	return db
}

func (db *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(db.programs, program), append(args, "-D", db.dir)...)
	cmd.Dir = db.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: db.owner, Pdeathsig: syscall.SIGQUIT}
	return cmd
}

// Start starts the server and waits until it takes queries.
func (db *Postgres) Start() {
	db.t.Helper()
	host, port, _ := net.SplitHostPort(db.Address)
	Eventually(db.t, "PostgreSQL", func() bool {
		// It refuses to start until the processes of a killed one have ended.
		if db.Process == nil || db.Exited() {
			server := Start(db.t, db.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "timezone=UTC"))
			db.Process = server
			// Unlike SIGKILL, this has it end its other processes and free its shared memory.
			db.t.Cleanup(func() {
				server.Signal(syscall.SIGQUIT)
				_ = server.Wait()
			})
		}
		conn, err := pgx.Connect(db.t.Context(), db.URL("postgres"))
		return err == nil && conn.Close(db.t.Context()) == nil
	})
}

// Crash kills the server and all of its processes.
func (db *Postgres) Crash() {
	db.Signal(syscall.SIGSTOP)
	for _, pid := range db.Children() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	db.Kill()
}

// URL is that of a database.
func (db *Postgres) URL(name string) string { return "postgres://lab@" + db.Address + "/" + name }

// Create makes an empty database, and returns its URL.
func (db *Postgres) Create(name string) string {
	db.t.Helper()
	Query(db.t, db.URL("postgres"), "CREATE DATABASE "+name)
	return db.URL(name)
}

// Query returns a result as `psql --no-align --tuples-only` prints it.
func Query(t testing.TB, url, query string) string {
	t.Helper()
	result, err := TryQuery(t.Context(), url, query)
	Must(t, err)
	return result
}

// TryQuery is Query for one that may fail.
func TryQuery(ctx context.Context, url, query string) (string, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, query).ReadAll()
	if err != nil {
		return "", fmt.Errorf("%s: %w", query, err)
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		var cells []string
		for _, cell := range row {
			cells = append(cells, string(cell))
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	return strings.Join(lines, "\n"), nil
}
