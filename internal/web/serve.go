package web

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
)

//go:embed kit
var kit embed.FS

// Files serves a page's own files, and the kit under /kit/. A browser keeps each, and asks only whether it has changed.
func Files(own fs.FS) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "index.html")
		data, err := fs.ReadFile(own, name)
		if err != nil {
			data, err = kit.ReadFile(name)
		}
		if err != nil {
			http.NotFound(w, r)
			return
		}
		tag := fmt.Sprintf(`W/"%.12x"`, sha256.Sum256(data))
		w.Header().Set("Cache-Control", "private, no-cache")
		w.Header().Set("ETag", tag)
		if r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		_ = Serve(w, r, cmp.Or(mime.TypeByExtension(path.Ext(name)), "text/plain"), func(out *bufio.Writer) error {
			_, err := out.Write(data)
			return err
		})
	}
}

// ServeJSON answers with body, compressed if the client takes that.
func ServeJSON[T any](w http.ResponseWriter, r *http.Request, body T) {
	_ = Serve(w, r, "application/json", func(out *bufio.Writer) error { return json.NewEncoder(out).Encode(body) })
}

// Serve answers with what write writes, in large pieces, and compressed if the client takes that.
func Serve(w http.ResponseWriter, r *http.Request, contentType string, write func(*bufio.Writer) error) error {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Vary", "Accept-Encoding")
	if !takesGzip(r) {
		return writeBuffered(w, write)
	}
	w.Header().Set("Content-Encoding", "gzip")
	// Any other level holds about a megabyte for each answer.
	packer, _ := gzip.NewWriterLevel(w, gzip.StatelessCompression)
	if err := writeBuffered(packer, write); err != nil {
		return err
	}
	return packer.Close()
}

func writeBuffered(to io.Writer, write func(*bufio.Writer) error) error {
	out := bufio.NewWriterSize(to, 16<<10)
	if err := write(out); err != nil {
		return err
	}
	return out.Flush()
}

func takesGzip(r *http.Request) bool {
	for offer := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		if coding, params, _ := mime.ParseMediaType(offer); coding == "gzip" {
			weight, _ := strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
			return weight > 0
		}
	}
	return false
}
