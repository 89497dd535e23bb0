package link

import (
	"context"
	"errors"
	"net/http"
)

const maxRedirects = 5

// Download is Open for a GET that carries no login. It follows redirects, but only to HTTPS.
func (c *HTTP) Download(ctx context.Context, request *http.Request) (*http.Response, error) {
	following := c.client
	following.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		next.Header.Del("Referer") // the first address may hold a token
		if next.URL.Scheme != "https" || len(earlier) > maxRedirects {
			return errors.New("the server redirects too often, or to an address that is not HTTPS")
		}
		return nil
	}
	return open(ctx, &following, request)
}
