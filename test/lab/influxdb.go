package lab

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"tidegate/internal/message"
)

// InfluxDB is the installed InfluxDB 1.x, with a database named plant that only its user may use.
type InfluxDB struct {
	*Process
	Address string

	t      testing.TB
	config string
}

// The login of an InfluxDB.
const (
	InfluxUser     = "gateway"
	InfluxPassword = "lab-password"
)

// NewInfluxDB starts a server that keeps its data across restarts, with more lines for its [http] section.
func NewInfluxDB(t testing.TB, http string) *InfluxDB {
	t.Helper()
	dir := t.TempDir()
	db := &InfluxDB{t: t, Address: FreeAddress(t), config: filepath.Join(dir, "influxdb.conf")}
	config := fmt.Sprintf(`reporting-disabled = true
reporting-enabled = false
bind-address = %q
[meta]
dir = "%[2]s/meta"
[data]
dir = "%[2]s/data"
wal-dir = "%[2]s/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = %[3]q
auth-enabled = true
log-enabled = false
%[4]s
`, FreeAddress(t), dir, db.Address, http)
	Must(t, os.WriteFile(db.config, []byte(config), 0o600))
	db.Start()
	db.Query(fmt.Sprintf("CREATE USER %s WITH PASSWORD '%s' WITH ALL PRIVILEGES", InfluxUser, InfluxPassword))
	db.Query("CREATE DATABASE plant")
	return db
}

// Start starts the server and waits until it listens.
func (db *InfluxDB) Start() {
	db.t.Helper()
	db.Process = Start(db.t, exec.Command("influxd", "-config", db.config))
	AwaitPort(db.t, db.Address)
}

// Query returns the rows of a result by column, with times in nanoseconds.
func (db *InfluxDB) Query(query string) (rows []map[string]message.Value) {
	db.t.Helper()
	response, err := http.PostForm("http://"+InfluxUser+":"+InfluxPassword+"@"+db.Address+"/query",
		url.Values{"db": {"plant"}, "epoch": {"ns"}, "q": {query}})
	Must(db.t, err)
	defer response.Body.Close()
	var answer struct {
		Results []struct {
			Error  string
			Series []struct {
				Columns []string
				Values  [][]message.Value
			}
		}
	}
	Must(db.t, json.NewDecoder(response.Body).Decode(&answer))
	if len(answer.Results) != 1 || answer.Results[0].Error != "" {
		db.t.Fatalf("%s: %s, %+v", query, response.Status, answer)
	}
	for _, series := range answer.Results[0].Series {
		for _, values := range series.Values {
			row := map[string]message.Value{}
			for i, v := range values {
				row[series.Columns[i]] = v
			}
			rows = append(rows, row)
		}
	}
	return rows
}
