package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"tidegate/internal/link"
)

// page is the gateway's page, which the demo uses as a browser does.
type page struct{ address, password string }

func newPage() (page, error) {
	address, err := freeAddress()
	return page{address: address, password: strings.ToLower(rand.Text()[:10])}, err
}

func freeAddress() (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

// show changes the setpoint, and prints the trend of the temperature.
func (p page) show(ctx context.Context, out io.Writer, boiler *boiler) error {
	if err := p.changeSetpoint(ctx, "70"); err != nil {
		return fmt.Errorf("change the setpoint: %w", err)
	}
	fmt.Fprintf(out, "\nAn operator confirms a change on the page, and the boiler's setpoint is %.1f °C.\n",
		float64(boiler.Get(4))/10)
	temps, err := p.temperatures(ctx)
	if err != nil {
		return fmt.Errorf("read the trend: %w", err)
	}
	fmt.Fprintf(out, "The gateway has kept the temperature, which ran from %.1f to %.1f °C:\n\n  %s\n\n",
		slices.Min(temps), slices.Max(temps), bars(temps))
	fmt.Fprintf(out, "Trend:    http://%[1]s/#trends?device=boiler&point=temp&device=boiler&point=setpoint&span=120000\n"+
		"Setpoint: http://%[1]s/#devices, then tap `setpoint`\nPassword: %[2]s, with any user name\n", p.address, p.password)
	return nil
}

func (p page) changeSetpoint(ctx context.Context, value string) error {
	var view struct{ Ticket string }
	if err := p.ask(ctx, http.MethodGet, "view.json", nil, &view); err != nil {
		return err
	}
	action := fmt.Appendf(nil, `{"id":"demo","ticket":%q,"device":"boiler","point":"setpoint","kind":"number","value":%q}`,
		view.Ticket, value)
	var response struct{ Error *struct{ Message string } }
	if err := p.ask(ctx, http.MethodPost, "action", action, &response); err != nil {
		return err
	}
	if response.Error != nil {
		return errors.New(response.Error.Message)
	}
	return nil
}

func (p page) temperatures(ctx context.Context) (temps []float64, _ error) {
	type series struct{ Samples []struct{ Last float64 } }
	var trend struct{ Devices []struct{ Series []series } }
	now := time.Now()
	path := fmt.Sprintf("trend.json?device=boiler&point=temp&samples=4000&from=%d&to=%d",
		now.Add(-10*time.Minute).UnixMilli(), now.UnixMilli())
	if err := p.ask(ctx, http.MethodGet, path, nil, &trend); err != nil {
		return nil, err
	}
	for _, sample := range trend.Devices[0].Series[0].Samples {
		temps = append(temps, sample.Last)
	}
	if len(temps) == 0 {
		return nil, errors.New("the history has no readings")
	}
	return temps, nil
}

func (p page) ask(ctx context.Context, method, path string, body []byte, into any) error {
	client := link.NewHTTP(link.HTTPOptions{})
	defer client.Close()
	request, err := link.NewRequest(method, "http://"+p.address+"/"+path, body)
	if err != nil {
		return err
	}
	request.SetBasicAuth("demo", p.password)
	request.Header.Set("Content-Type", "application/json")
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := client.Do(ctx, request)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.Body, into)
}

// bars draws each value as one character.
func bars(values []float64) string {
	heights := []rune("▁▂▃▄▅▆▇█")
	low := slices.Min(values)
	span := max(slices.Max(values)-low, 0.1)
	var drawn []rune
	for _, v := range values {
		drawn = append(drawn, heights[int((v-low)/span*float64(len(heights)-1))])
	}
	return string(drawn)
}
