package nodes

import (
	"net/http"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/inert"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
)

// rawBody is the `raw` of an http node.
type rawBody struct {
	template formula.Template
	escape   func(string) string // nil if one value is the whole body
}

// buildRawBody returns nil if the node has none.
func buildRawBody(b *rules.Builder, node conf.Node, s httpSettings) *rawBody {
	at := node.Get("raw")
	if !at.Present() {
		return nil
	}
	if node.Get("body").Present() {
		at.Errorf("`raw` takes the place of `body`; give only one of them")
	}
	if s.Method == http.MethodGet || s.Method == http.MethodDelete {
		at.Errorf("%s sends no body, so it cannot have `raw`", s.Method)
	}
	body := &rawBody{template: b.Template(at, s.Raw)}
	if len(body.template.Formulas) == 1 && strings.Join(body.template.Texts, "") == "" {
		return body
	}
	var contentType string
	for name, value := range s.Headers {
		if strings.EqualFold(name, "Content-Type") {
			contentType = strings.ToLower(string(value))
		}
	}
	body.escape = escapeFor(contentType)
	return body
}

// escapeFor returns what keeps a value from changing the structure of a body of that type.
func escapeFor(contentType string) func(string) string {
	switch {
	case strings.Contains(contentType, "json"):
		return func(text string) string {
			quoted := message.AppendString(nil, text)
			return string(quoted[1 : len(quoted)-1])
		}
	case strings.Contains(contentType, "xml"), strings.Contains(contentType, "html"):
		entities := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&#39;")
		return func(text string) string { return entities.Replace(inert.Percent(text, "")) }
	case strings.Contains(contentType, "urlencoded"):
		return link.Escape
	case strings.Contains(contentType, "csv"):
		return func(text string) string { return inert.Percent(text, `,;"=@`) }
	default:
		return func(text string) string { return inert.Percent(text, "") }
	}
}
