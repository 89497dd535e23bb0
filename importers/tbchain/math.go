package tbchain

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tidegate/importers/convert"
)

// functions are those that JavaScript's Math has under the same name.
var functions = []string{
	"sin", "sinh", "cos", "cosh", "tan", "tanh", "acos", "asin", "atan", "atan2", "exp", "expm1", "sqrt",
	"cbrt", "hypot", "log", "log2", "log10", "log1p", "ceil", "floor", "abs", "min", "max", "pow",
}

// operations are the others, over the arguments a[0] and a[1].
var operations = []struct{ name, js string }{
	{"ADD", "a[0] + a[1]"},
	{"SUB", "a[0] - a[1]"},
	{"MULT", "a[0] * a[1]"},
	{"DIV", "a[0] / a[1]"},
	{"FLOOR_DIV", "Math.floor(Math.trunc(a[0]) / Math.trunc(a[1]))"},
	{"FLOOR_MOD", "Math.trunc(a[0]) - Math.trunc(a[1]) * Math.floor(Math.trunc(a[0]) / Math.trunc(a[1]))"},
	{"GET_EXP", "Math.max(Math.floor(Math.log2(Math.abs(a[0]))), -1023)"},
	{"SIGNUM", "Math.sign(a[0])"},
	{"RAD", "a[0] / 180 * Math.PI"},
	{"DEG", "a[0] * 180 / Math.PI"},
}

// asNumber fails where ThingsBoard does. Number alone would make 0 of null and of blank text, and 1 of true.
const asNumber = `function number(v) { ` +
	`return typeof v === "object" || typeof v === "boolean" || typeof v === "string" && v.trim() === "" ? NaN : Number(v); }
`

const checkNumbers = `if (a.some(isNaN) || !isFinite(result)) throw new Error("an argument or the result is not a number");
`

var formulaToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d*\.?\d+(?:[eE][-+]?\d+)?|\w+|\S`) })

func (b builder) math() error {
	var names, values []string
	var lookups convert.Map
	var cleanup string
	for i, argument := range b.config.Objects("arguments") {
		key := argument.Text("key", "")
		kind := argument.Text("type", "")
		if hasPattern(key) {
			return errPattern
		}
		var value string
		switch kind {
		case "CONSTANT":
			value = literal(key)
		case "MESSAGE_BODY":
			value = "msg[" + literal(key) + "]"
		case "MESSAGE_METADATA":
			value = "metadata[" + literal(key) + "]"
		case "ATTRIBUTE", "TIME_SERIES":
			scope := ""
			if kind == "ATTRIBUTE" {
				scope = cmp.Or(argument.Text("attributeScope", ""), "SERVER_SCOPE")
			}
			lookup, err := b.lookup(scope, key)
			if err != nil {
				return err
			}
			name := fmt.Sprint("argument", i)
			lookups = append(lookups, name, append(lookup, "metadata", true, "optional", true))
			value = "metadata." + name
			cleanup += "delete metadata." + name + ";\n"
		default:
			return fmt.Errorf("unknown type of argument %q", kind)
		}
		if fallback := argument.Number("defaultValue"); fallback.Good() {
			value += " ?? " + fallback.String()
		}
		names = append(names, argument.Text("name", ""))
		values = append(values, "number("+value+")")
	}
	formula, err := b.formula(names)
	if err != nil {
		return err
	}
	if lookups != nil {
		b.before("lookup", lookups)
	}
	calculation := fmt.Sprintf("var a = [%s], result = %s;\n", strings.Join(values, ", "), formula)
	return b.mathResult(asNumber + calculation + cleanup + checkNumbers)
}

func (b builder) mathResult(code string) error {
	result := b.config.Object("result")
	key := literal(result.Text("key", "result"))
	kind := result.Text("type", "MESSAGE_BODY")
	if hasPattern(key) {
		return errPattern
	}
	if places := result.Int("resultValuePrecision", 0, 0, 15); places > 0 {
		code += "result = " + halfUp("result", places) + ";\n"
	} else if kind != "TIME_SERIES" { // which ThingsBoard stores unrounded
		code += "result = Math.trunc(result);\n"
	}
	stored := kind == "ATTRIBUTE" || kind == "TIME_SERIES"
	if kind == "MESSAGE_BODY" || stored && result.Bool("addToBody", false) {
		code += "msg[" + key + "] = result;\n"
	}
	if kind == "MESSAGE_METADATA" || stored && result.Bool("addToMetadata", false) {
		code += "metadata[" + key + "] = String(result);\n"
	}
	b.changes(b.in.kind, false)
	if !stored {
		b.end("script", script("transform", "%sreturn {msg: msg, metadata: metadata};", code), "success")
		return nil
	}
	msgType := "POST_TELEMETRY_REQUEST"
	scope := cmp.Or(result.Text("attributeScope", ""), "SERVER_SCOPE")
	if kind == "ATTRIBUTE" {
		msgType = "POST_ATTRIBUTES_REQUEST"
		if scope != "CLIENT_SCOPE" {
			b.differs("the result arrives as a client attribute, since a gateway cannot set %s", scope)
		}
	}
	send := b.unique(b.name + " send")
	if kind == "TIME_SERIES" {
		b.sendsUpstream()
	}
	const both = `return [{msg: {%s: result}, metadata: {mathResult: "yes"}, msgType: %q}, {msg: msg, metadata: metadata}];`
	b.before("script", script("transform", "%s"+both, code, key, msgType))
	b.step("script", script("filter", `return metadata.mathResult === "yes";`),
		"true", send, "false", b.to("success"), "failure", "drop")
	b.startSideChain(send, "send", convert.Flow{}, "success", "drop")
	return nil
}

func (b builder) formula(names []string) (string, error) {
	operation := b.config.Text("operation", "")
	name := strings.ToLower(operation)
	for _, o := range operations {
		if o.name == operation {
			return o.js, nil
		}
	}
	switch {
	case slices.Contains(functions, name):
		return "Math." + name + ".apply(null, a)", nil
	case operation == "CUSTOM":
		return customFormula(b.config.Text("customFunction", ""), names)
	}
	return "", fmt.Errorf("unknown operation %s", operation)
}

// customFormula rewrites an exp4j expression, token by token.
func customFormula(formula string, names []string) (string, error) {
	var js []string
	afterValue := false
	signed := false
	for _, token := range formulaToken().FindAllString(formula, -1) {
		// Whether the token starts a value, and whether it ends one.
		starts := true
		ends := true
		i := slices.Index(names, token)
		switch {
		case i >= 0:
			token = fmt.Sprintf("a[%d]", i)
		case token == "pi" || token == "e":
			token = "Math." + strings.ToUpper(token)
		case token == "signum":
			token = "Math.sign"
			ends = false
		case slices.Contains(functions, token):
			token = "Math." + token
			ends = false
		case strings.Trim(token[:1], "0123456789.") == "" && token != ".":
			number, _ := strconv.ParseFloat(token, 64) // a leading 0 would be octal
			token = fmt.Sprint(number)
		case token == "(" || token == ")":
			starts = token == "("
			ends = token == ")"
		case strings.Contains("+-*/%^,", token):
			starts = false
			ends = false
			signed = signed || !afterValue
			if token == "^" && signed {
				return "", errors.New("its formula has a sign before a power, which JavaScript reads otherwise; " +
					"write it with pow()")
			}
			token = strings.ReplaceAll(token, "^", "**")
		default:
			return "", fmt.Errorf("its formula uses %q, which has no counterpart", token)
		}
		if afterValue && starts { // 2x is 2 * x
			js = append(js, "*")
		}
		js = append(js, token)
		afterValue = ends
	}
	return strings.Join(js, " "), nil
}
