package admin

import (
	"context"
	"io"
	"net/http"
)

// Post sends a body of any size, and returns that of the answer.
func (c Client) Post(ctx context.Context, pathAndQuery string, body io.Reader) (io.ReadCloser, error) {
	return c.request(ctx, http.MethodPost, pathAndQuery, body)
}
