package page

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"tidegate/edge/history"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

type damagedHistory struct{ history.Reader }

func (damagedHistory) Readings(context.Context, history.Query, func(*message.Message) error) (int, error) {
	return 1, nil
}

func TestADownloadSaysThatReadingsAreMissing(t *testing.T) {
	w := httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodGet, "/trend.csv?device=boiler&point=temp&from=0&to=1000", nil)
	lab.Must(t, serveCSV(w, r, damagedHistory{}))
	if !strings.Contains(w.Body.String(), `,boiler,,,"part of the history is damaged`) {
		t.Errorf("got %q", w.Body)
	}
}
