// Package page serves the fleet page. It only reads, and must be put behind web.Guard.
package page

import (
	"context"
	"embed"
	"io/fs"
	"net/http"

	"golang.org/x/time/rate"

	"tidegate/hub/overview"
	"tidegate/internal/web"
)

//go:embed files
var embedded embed.FS

// viewRate bounds the CPU that all viewers together can take, in views a second. The rest wait.
const viewRate = 20

// Handler serves the page from what read returns, which it does not change.
func Handler(read func(context.Context) (*overview.Fleet, error)) http.Handler {
	files, _ := fs.Sub(embedded, "files")
	mux := http.NewServeMux()
	mux.Handle("GET /", web.Files(files))
	mux.Handle("GET /view.json", web.Paced(rate.NewLimiter(viewRate, viewRate), func(w http.ResponseWriter, r *http.Request) {
		q, err := parseQuery(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fleet, err := read(r.Context())
		if err != nil {
			http.Error(w, "the hub cannot read the fleet from NATS: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		web.ServeJSON(w, r, q.view(fleet))
	}))
	return mux
}
