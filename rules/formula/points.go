package formula

import (
	"errors"
	"slices"

	"github.com/expr-lang/expr/ast"
)

// devicesName begins a reference to a point of a named device, as in $devices.tank.level.
const devicesName = "$devices"

var errPointForm = errors.New("`$devices` needs a device and a point, " +
	`as in $devices.tank.level or $devices["tank-1"].level`)

// Point is a point of a named device.
type Point struct{ Device, Name string }

// Unbounded reports whether f loops, or reads a value whose name it computes.
func (f *Formula) Unbounded() bool { return f.unbounded }

// pointAt returns the point that a node names, if it has the form $devices.DEVICE.POINT.
func pointAt(n *ast.MemberNode) (_ Point, ok bool) {
	inner, ok := n.Node.(*ast.MemberNode)
	if !ok {
		return Point{}, false
	}
	root, isName := inner.Node.(*ast.IdentifierNode)
	device, fixedDevice := inner.Property.(*ast.StringNode)
	point, fixedPoint := n.Property.(*ast.StringNode)
	if !isName || root.Value != devicesName || !fixedDevice || !fixedPoint || device.Value == "" {
		return Point{}, false
	}
	return Point{Device: device.Value, Name: point.Value}, true
}

// surveyPoint keeps the parts of a reference to a point from being rewritten one by one.
func (r *rewriter) surveyPoint(n *ast.MemberNode) {
	if _, ok := pointAt(n); ok {
		r.keep(n.Node)
		r.keep(n.Node.(*ast.MemberNode).Node)
	}
}

// readPoint reads the point by its index in Scope.Points.
func (r *rewriter) readPoint(p Point) ast.Node {
	if !slices.Contains(r.points, p) {
		r.points = append(r.points, p)
	}
	index := func() ast.Node { return r.keep(&ast.IntegerNode{Value: slices.Index(r.points, p)}) }
	described := r.keep(&ast.StringNode{Value: "`" + p.Name + "` of `" + p.Device + "`"})
	node := r.plain(r.call("$readPoint", r.env(), index(), described))
	r.reads[node] = p
	r.lenient[node] = r.plain(r.call("$peekPoint", r.env(), index()))
	return node
}

// peekPoint returns one of Scope.Points, or nil if it is missing or bad.
func peekPoint(args ...any) (any, error) {
	points := args[0].(*Machine).scope.Points
	if i := args[1].(int); i < len(points) {
		return operand(&points[i])
	}
	return nil, nil
}

func readPoint(args ...any) (any, error) {
	if v, err := peekPoint(args...); v != nil || err != nil {
		return v, err
	}
	m := args[0].(*Machine)
	reason := "there is no value"
	if i := args[1].(int); i < len(m.scope.Points) && m.scope.Points[i].Text() != "" {
		reason = m.scope.Points[i].Text()
	}
	m.err = errors.New(args[2].(string) + " is bad: " + reason)
	return nil, m.err
}
