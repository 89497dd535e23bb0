//go:build system

// Package browser watches the real gateway's page in headless Chromium.
package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"tidegate/test/lab"
)

var screenshots = flag.String("screenshots", "", "a `folder` for screenshots; the test then also waits for the plots to fill")

// tab is a page in a Chromium of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) *tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	lab.Must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(lab.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("hide-scrollbars", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	run[bool](b, `(window.complaints = [], ['error', 'unhandledrejection', 'securitypolicyviolation'].forEach(type =>
		addEventListener(type, e => complaints.push(type + ': ' + (e.message ?? e.reason ?? e.violatedDirective)))), true)`)
	t.Cleanup(func() {
		if complaints := run[[]string](b, `complaints`); len(complaints) > 0 {
			t.Errorf("the page complained: %q", complaints)
		}
	})
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	lab.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// run evaluates JavaScript in the page, and waits for it if it is a promise.
func run[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, lab.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	lab.Must(b.t, err)
	return result
}

// text is what the first element that matches shows, or nothing if there is none to be seen.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return run[string](b, `(e => e?.checkVisibility() ? e.innerText : '')(document.querySelector(%q))`, selector)
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.await(`(e => e?.checkVisibility() && !e.disabled)(document.querySelector(%q))`, selector)
	b.clickOn(fmt.Sprintf(`document.querySelector(%q)`, selector))
}

// press clicks the button or link within an element that has some text.
func (b *tab) press(within, label string) {
	b.t.Helper()
	element := fmt.Sprintf(`[...document.querySelectorAll(%q)].find(e => e.innerText.includes(%q))`,
		within+" :is(button, a)", label)
	b.await("%s", element)
	b.clickOn(element)
}

// clickOn presses the mouse where an element is, so the click is lost if the page moves or something covers it.
func (b *tab) clickOn(element string) {
	b.t.Helper()
	at := run[[2]float64](b, `(e => {
		e.scrollIntoView({block: 'center'});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(%s)`, element)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// fill replaces what a field holds.
func (b *tab) fill(selector, value string) {
	b.t.Helper()
	b.await(`document.querySelector(%q)?.checkVisibility()`, selector)
	run[bool](b, `(e => (e.value = %q, e.dispatchEvent(new Event('input'))))(document.querySelector(%q))`, value, selector)
}

func (b *tab) openTab(name string) {
	b.t.Helper()
	b.click(fmt.Sprintf(`#tabs a[href="#%s"]`, name))
	b.await(`document.querySelector('#tabs [aria-current]').hash == '#%s'`, name)
}

// The widths of the screens that are used.
const (
	phone   = 360
	desktop = 1280
)

func (b *tab) resize(width int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 780))
	b.settle()
}

// settle waits until the page has been laid out and drawn.
func (b *tab) settle() {
	b.t.Helper()
	run[bool](b, `new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`)
}

// lacks checks that an element does not show some text.
func (b *tab) lacks(selector, text string) {
	b.t.Helper()
	if shown := b.text(selector); strings.Contains(shown, text) {
		b.t.Errorf("%s shows %q:\n%s", selector, text, shown)
	}
}

// await waits until a JavaScript condition holds.
func (b *tab) await(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(lab.Patience); !run[bool](b, "Boolean(%s)", condition); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s on a page that reads:\n%.3000s", condition, b.text("body"))
		}
	}
}

// see waits until an element shows some text.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.await(`(e => e?.checkVisibility() && e.innerText.includes(%q))(document.querySelector(%q))`, text, selector)
}

// look checks that the page fits a phone and a desktop, and keeps pictures of both in both themes if asked.
func (b *tab) look(scene string) {
	b.t.Helper()
	defer b.resize(run[int64](b, `innerWidth`))
	for _, screen := range []struct {
		name  string
		width int64
	}{{"small", 320}, {"phone", 360}, {"tablet", 820}, {"desktop", 1280}} {
		b.do(chromedp.EmulateViewport(screen.width, 900))
		b.settle()
		if excess := run[int](b, `Math.max(document.documentElement.scrollWidth - innerWidth,
			...[...document.querySelectorAll('dialog[open]')].map(e => e.scrollWidth - e.clientWidth))`); excess > 0 {
			b.t.Errorf("%s: the page is %d px too wide for a screen of %d", scene, excess, screen.width)
		}
		if *screenshots != "" && screen.name != "small" {
			b.photograph(scene+"-"+screen.name, screen.width)
		}
	}
}

func (b *tab) photograph(name string, width int64) {
	b.t.Helper()
	// A screen as tall as the page has every card's points on it.
	for range 2 {
		b.do(chromedp.EmulateViewport(width, min(4000, run[int64](b, `document.body.scrollHeight`))))
		time.Sleep(400 * time.Millisecond)
	}
	lab.Must(b.t, os.MkdirAll(*screenshots, 0o755))
	for range 2 {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		lab.Must(b.t, err)
		theme := run[string](b, `document.documentElement.dataset.theme`)
		lab.Must(b.t, os.WriteFile(filepath.Join(*screenshots, strings.Join([]string{name, theme}, "-")+".png"), image, 0o644))
		run[bool](b, `(document.getElementById('theme').click(), true)`)
	}
}
