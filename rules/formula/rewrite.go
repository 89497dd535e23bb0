package formula

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// rewriter turns operators and names into calls of this package's functions.
//
// Those functions pass numbers as *message.Value, which the rest of expr does
// not know. So each call is wrapped in one that makes its result plain, and is
// unwrapped again where its parent is another of them.
type rewriter struct {
	names   []string
	offered []string // further variables
	given   []string // those of them that are read
	points  []Point
	matches []Match
	lazy    bool // some names may go unread, or may be missing
	err     error

	unbounded bool // it loops, or makes or reads something of any size
	spans     int  // the ranges that are made as lists

	numbers map[string]message.Value // long literals, by the names that stand in for them
	locals  map[string]bool
	final   map[ast.Node]bool     // nodes to leave alone
	exact   map[ast.Node]ast.Node // for a plain node, its exact form
	lenient map[ast.Node]ast.Node // for a read, a form that gives nil if the value is missing or bad
	numeric map[ast.Node]bool
	reads   map[ast.Node]Point // for a read, the value's name, with no device if it is the message's
}

func newRewriter() *rewriter {
	return &rewriter{
		numbers: map[string]message.Value{},
		locals:  map[string]bool{},
		final:   map[ast.Node]bool{},
		exact:   map[ast.Node]ast.Node{},
		lenient: map[ast.Node]ast.Node{},
		numeric: map[ast.Node]bool{},
		reads:   map[ast.Node]Point{},
	}
}

// liftNumbers replaces the literals that may not fit a 32-bit int or a float64 with names.
func (r *rewriter) liftNumbers(source string) string {
	tokens, _ := lexer.Lex(file.NewSource(source))
	runes := []rune(source)
	for _, t := range slices.Backward(tokens) {
		if t.Kind != lexer.Number || len(t.Value) < 10 {
			continue
		}
		text := strings.ReplaceAll(t.Value, "_", "")
		v, err := message.ParseNumber(text)
		if err != nil {
			var n uint64
			n, err = strconv.ParseUint(text, 0, 64)
			v = message.UintValue(n)
		}
		if err == nil {
			name := "$" + strconv.Itoa(len(r.numbers))
			r.numbers[name] = v
			runes = slices.Replace(runes, t.From, t.To, []rune(" "+name+" ")...)
		}
	}
	return string(runes)
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

func (r *rewriter) rewrite(root ast.Node) (_ ast.Node, numeric bool) {
	ast.Walk(&root, visitor(r.survey))
	ast.Walk(&root, visitor(func(node *ast.Node) {
		if !r.final[*node] {
			*node = r.replace(*node)
			r.final[*node] = true
		}
	}))
	r.unbounded = r.unbounded || r.spans > 0
	return r.unwrap(root), r.numeric[root]
}

// survey finds the identifiers that are not values of the message, and the parts that may not run.
func (r *rewriter) survey(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.ConditionalNode, *ast.PredicateNode, *ast.ChainNode:
		r.lazy = true
	case *ast.BinaryNode:
		r.lazy = r.lazy || slices.Contains([]string{"&&", "||", "and", "or", "??"}, n.Operator)
	case *ast.VariableDeclaratorNode:
		r.locals[n.Name] = true
	case *ast.MemberNode:
		r.final[n.Node] = isEnv(n.Node)
		r.surveyPoint(n)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			r.final[callee] = true
		}
	}
}

func isEnv(node ast.Node) bool {
	id, ok := node.(*ast.IdentifierNode)
	return ok && id.Value == "$env"
}

func (r *rewriter) replace(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return r.literal(n, message.IntValue(int64(n.Value)))
	case *ast.FloatNode:
		return r.literal(n, toValue(n.Value))
	case *ast.IdentifierNode:
		return r.identifier(n)
	case *ast.MemberNode:
		if point, ok := pointAt(n); ok {
			return r.readPoint(point)
		}
		if name, fixed := n.Property.(*ast.StringNode); fixed && isEnv(n.Node) {
			return r.read(name.Value)
		}
		if isEnv(n.Node) {
			r.unbounded = true
			return r.plain(r.call("$read", n.Node, n.Property))
		}
	case *ast.UnaryNode:
		if n.Operator == "-" {
			return r.number(r.call("$negate", n.Node))
		}
	case *ast.BinaryNode:
		return r.binary(n)
	case *ast.ConditionalNode:
		r.exact[n] = r.keep(&ast.ConditionalNode{
			Ternary: n.Ternary,
			Cond:    n.Cond,
			Exp1:    r.unwrap(n.Exp1),
			Exp2:    r.unwrap(n.Exp2),
		})
	case *ast.PredicateNode:
		r.unbounded = true
		n.Node = r.keep(&ast.SequenceNode{Nodes: []ast.Node{r.call("$step", r.env()), n.Node}})
	case *ast.BuiltinNode:
		r.unbounded = r.unbounded || n.Name == "repeat" || n.Name == "uniq"
		if n.Name == "uniq" && len(n.Arguments) == 1 {
			n.Arguments[0] = r.call("$short", n.Arguments[0])
		}
		if n.Name == "sum" && len(n.Arguments) == 2 {
			return r.number(r.call("$sum", r.keep(&ast.BuiltinNode{Name: "map", Arguments: n.Arguments})))
		}
		if n.Name == "sum" {
			return r.number(r.call("$sum", n.Arguments...))
		}
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return r.function(callee.Value, n.Arguments)
		}
	}
	return node
}

func (r *rewriter) identifier(n *ast.IdentifierNode) ast.Node {
	if v, ok := r.numbers[n.Value]; ok {
		return r.number(r.keep(&ast.ConstantNode{Value: &v}))
	}
	switch {
	case r.locals[n.Value]:
		return n
	case n.Value == devicesName:
		r.err = errPointForm
	case slices.Contains(variables, n.Value):
		return r.call("$variable", r.env(), r.keep(&ast.StringNode{Value: n.Value}))
	case slices.Contains(r.offered, n.Value):
		r.given = append(r.given, n.Value)
		return r.plain(r.call("$given", r.env(), r.keep(&ast.StringNode{Value: n.Value})))
	case strings.HasPrefix(n.Value, "$"):
		r.err = fmt.Errorf("unknown variable `%s`%s", n.Value, conf.Suggest(n.Value, slices.Concat(variables, r.offered)))
	}
	return r.read(n.Value)
}

func (r *rewriter) binary(n *ast.BinaryNode) ast.Node {
	_, leftNil := n.Left.(*ast.NilNode)
	_, rightNil := n.Right.(*ast.NilNode)
	switch op := "$" + n.Operator; n.Operator {
	case "??":
		either := func(right ast.Node) ast.Node {
			return r.plain(r.keep(&ast.BinaryNode{Operator: "??", Left: r.unwrap(r.optional(n.Left)), Right: r.unwrap(right)}))
		}
		node := either(n.Right)
		r.lenient[node] = either(r.optional(n.Right))
		return node
	case "==", "!=":
		r.match(n.Left, n.Right)
		r.match(n.Right, n.Left)
		if leftNil || rightNil {
			return r.call(op, r.optional(n.Left), r.optional(n.Right))
		}
		return r.call(op, n.Left, n.Right)
	case "<", "<=", ">", ">=":
		return r.call(op, n.Left, n.Right)
	case "in":
		if list, ok := n.Right.(*ast.ArrayNode); ok {
			for _, item := range list.Nodes {
				r.match(n.Left, item)
			}
		}
		if span, ok := n.Right.(*ast.BinaryNode); ok && span.Operator == ".." {
			r.spans--
			return r.call("$between", n.Left, span.Left, span.Right)
		}
		return r.call(op, n.Left, n.Right)
	case "..":
		r.spans++
	case "+", "-", "*", "/", "%", "**", "^":
		return r.number(r.call(op, n.Left, n.Right))
	}
	return n
}

func (r *rewriter) match(value, other ast.Node) {
	point, read := r.reads[value]
	if text, fixed := other.(*ast.StringNode); read && fixed {
		r.matches = append(r.matches, Match{Device: point.Device, Name: point.Name, Text: text.Value})
	}
}

func (r *rewriter) function(name string, args []ast.Node) ast.Node {
	f, ok := library()[name]
	switch {
	case !ok || strings.HasPrefix(name, "$"):
		r.err = fmt.Errorf("unknown function `%s`%s", name, conf.Suggest(name, functionNames()))
	case len(args) < f.least || len(args) > f.most:
		r.err = fmt.Errorf("`%s` cannot take %d arguments", name, len(args))
	case name == "good":
		return r.call(name, r.optional(args[0]))
	case name == "during":
		return r.during(args)
	case name == "now":
		return r.call(name, r.env())
	case name == "bit" || name == "string":
		return r.call(name, args...)
	}
	return r.number(r.call(name, args...))
}

// keep marks a node as one that is not to be rewritten.
func (r *rewriter) keep(node ast.Node) ast.Node {
	r.final[node] = true
	return node
}

func (r *rewriter) env() ast.Node { return r.keep(&ast.IdentifierNode{Value: "$env"}) }

func (r *rewriter) call(name string, args ...ast.Node) ast.Node {
	call := &ast.CallNode{Callee: r.keep(&ast.IdentifierNode{Value: name})}
	for _, arg := range args {
		call.Arguments = append(call.Arguments, r.unwrap(arg))
	}
	return r.keep(call)
}

// unwrap returns the form of a node that gives an exact number, if it has one.
func (r *rewriter) unwrap(node ast.Node) ast.Node {
	if exact, ok := r.exact[node]; ok {
		return exact
	}
	return node
}

// plain wraps a call so that expr's own functions can take its result.
func (r *rewriter) plain(exact ast.Node) ast.Node {
	wrapped := r.call("$plain", exact)
	r.exact[wrapped] = exact
	return wrapped
}

// number is plain for a call that is known to give a number.
func (r *rewriter) number(exact ast.Node) ast.Node {
	wrapped := r.plain(exact)
	r.numeric[wrapped] = true
	return wrapped
}

func (r *rewriter) literal(node ast.Node, v message.Value) ast.Node {
	r.exact[node] = r.keep(&ast.ConstantNode{Value: &v})
	r.numeric[node] = true
	return node
}

func (r *rewriter) read(name string) ast.Node {
	if !slices.Contains(r.names, name) {
		r.names = append(r.names, name)
	}
	node := r.plain(r.call("$read", r.env(), r.keep(&ast.StringNode{Value: name})))
	r.reads[node] = Point{Name: name}
	r.lenient[node] = r.plain(r.call("$peek", r.env(), r.keep(&ast.StringNode{Value: name})))
	return node
}

// optional returns the form of a read that gives nil for a missing or bad value, and does not fail.
func (r *rewriter) optional(node ast.Node) ast.Node {
	if lenient, ok := r.lenient[node]; ok {
		r.lazy = true
		return lenient
	}
	return node
}
