package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"tidegate/edge/uplink"
	"tidegate/internal/link"
)

// webFiles reads the files beside a URL. A file's name is what follows the URL's path.
type webFiles struct {
	client *link.HTTP
	url    string
	// moved is where the server has sent the requests for one file, so that not every part costs a redirect.
	moved string
}

func (w *webFiles) ReadRelease(ctx context.Context, suffix string, offset, length int64) (uplink.FilePart, error) {
	request, err := link.NewRequest(http.MethodGet, cmp.Or(w.moved, w.url), nil)
	if err != nil {
		return uplink.FilePart{}, final{err}
	}
	if w.moved == "" {
		request.URL.RawPath = request.URL.EscapedPath() + suffix
		request.URL.Path += suffix
	}
	// A range that begins at the end is refused with no word of the file, so the last byte is fetched again.
	offset = max(0, offset-1)
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	response, err := w.client.Download(ctx, request)
	if err != nil {
		return uplink.FilePart{}, err
	}
	part, err := w.partOf(response, offset)
	if err != nil {
		return uplink.FilePart{}, errors.Join(err, response.Body.Close())
	}
	w.moved = response.Request.URL.String()
	return part, nil
}

func (w *webFiles) partOf(response *http.Response, offset int64) (uplink.FilePart, error) {
	part := uplink.FilePart{Body: response.Body, Size: response.ContentLength}
	answer := link.Answer{Code: response.StatusCode}
	switch {
	case answer.Code == http.StatusOK: // the server has no ranges, and sends the whole file
	case answer.Code == http.StatusPartialContent:
		var last int64
		_, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &part.Offset, &last, &part.Size)
		if err != nil || part.Size < 0 {
			return part, final{errors.New("the server does not say which part of the file it sends")}
		}
	case answer.Code == http.StatusRequestedRangeNotSatisfiable && offset > 0:
		// The file has been replaced by a shorter one.
		return uplink.FilePart{Body: response.Body, Offset: offset}, nil
	case answer.TryLater() || w.moved != "": // the address that a redirect gave may have lapsed
		return part, fmt.Errorf("the server answered %d %s", answer.Code, http.StatusText(answer.Code))
	default:
		return part, fmt.Errorf("%w: it answered %d %s", uplink.ErrNoFile, answer.Code, http.StatusText(answer.Code))
	}
	part.Tag = fmt.Sprintf("%d %.200s", part.Size, cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified")))
	return part, nil
}
