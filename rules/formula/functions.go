package formula

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm/runtime"

	"tidegate/internal/exact"
	"tidegate/internal/message"
)

type implementation = func(...any) (any, error)

// function is one that expressions call. Only the rewriter calls those whose names start with $.
type function struct {
	least, most int // arguments
	run         implementation
}

var library = sync.OnceValue(func() map[string]function {
	l := map[string]function{
		"$read":      {run: read},
		"$peek":      {run: peek},
		"$variable":  {run: variable},
		"$in":        {run: in},
		"$plain":     {run: func(args ...any) (any, error) { return plain(args[0]), nil }},
		"$step":      {run: step},
		"$short":     {run: short},
		"$given":     {run: given},
		"$readPoint": {run: readPoint},
		"$peekPoint": {run: peekPoint},
		"$between":   {run: between},
		"$negate":    {run: numeric(func(v []message.Value) message.Value { return exact.Sub(message.IntValue(0), v[0]) })},
		"$sum":       {run: overLists(sum)},
		"$+":         {run: boundedText(arithmetic(exact.Add, runtime.Add))},
		"$-":         {run: arithmetic(exact.Sub, runtime.Subtract)},
		"$*":         {run: arithmetic(exact.Mul, runtime.Multiply)},
		"$/":         {run: arithmetic(exact.Div, nil)},
		"$%":         {run: arithmetic(exact.Mod, nil)},
		"$**":        {run: arithmetic(exact.Pow, nil)},
		"$^":         {run: arithmetic(exact.Pow, nil)},
		"$<":         {run: comparison(func(c int) bool { return c < 0 }, runtime.Less)},
		"$<=":        {run: comparison(func(c int) bool { return c <= 0 }, runtime.LessOrEqual)},
		"$>":         {run: comparison(func(c int) bool { return c > 0 }, runtime.More)},
		"$>=":        {run: comparison(func(c int) bool { return c >= 0 }, runtime.MoreOrEqual)},
		"$==":        {run: comparison(func(c int) bool { return c == 0 }, runtime.Equal)},
		"$!=":        {run: comparison(func(c int) bool { return c != 0 }, func(a, b any) bool { return !runtime.Equal(a, b) })},

		"now":    {0, 0, now},
		"during": {1, math.MaxInt, during},
		"good":   {1, 1, func(args ...any) (any, error) { return args[0] != nil, nil }},
		"string": {1, 1, func(args ...any) (any, error) { return toValue(args[0]).String(), nil }},
		"float":  {1, 1, conversion(func(v message.Value) message.Value { return exact.Mul(v, message.DecimalValue(10, 1)) })},
		"int":    {1, 1, conversion(func(v message.Value) message.Value { return exact.Round(v, 0, exact.TowardZero) })},
		"round":  {1, 2, rounding(exact.Nearest)},
		"floor":  {1, 2, rounding(exact.Down)},
		"ceil":   {1, 2, rounding(exact.Up)},
		"abs":    {1, 1, numeric(func(v []message.Value) message.Value { return exact.Abs(v[0]) })},
		"min":    {1, math.MaxInt, overLists(func(v []message.Value) message.Value { return slices.MinFunc(v, exact.Compare) })},
		"max":    {1, math.MaxInt, overLists(func(v []message.Value) message.Value { return slices.MaxFunc(v, exact.Compare) })},
		"mean":   {1, math.MaxInt, overLists(mean)},
		"clamp":  {3, 3, numeric(clamp)},
		"atan2": {2, 2, numeric(func(v []message.Value) message.Value {
			return message.Float64Value(math.Atan2(v[0].Float(), v[1].Float()))
		})},

		"bit":     {2, 2, bit},
		"bitnot":  {1, 1, func(args ...any) (any, error) { return bitwise((*big.Int).Xor)(args[0], -1) }},
		"bitand":  {2, 2, bitwise((*big.Int).And)},
		"bitor":   {2, 2, bitwise((*big.Int).Or)},
		"bitxor":  {2, 2, bitwise((*big.Int).Xor)},
		"bitnand": {2, 2, bitwise((*big.Int).AndNot)},
		"bitshl":  {2, 2, shift((*big.Int).Lsh)},
		"bitshr":  {2, 2, shift((*big.Int).Rsh)},
		"bitushr": {2, 2, shift(func(z, x *big.Int, n uint) *big.Int {
			return z.Rsh(z.And(x, new(big.Int).SetUint64(math.MaxUint64)), n)
		})},
	}
	ofFloats := map[string]func(float64) float64{
		"sqrt":  math.Sqrt,
		"ln":    math.Log,
		"log10": math.Log10,
		"exp":   math.Exp,
		"sin":   math.Sin,
		"cos":   math.Cos,
		"tan":   math.Tan,
	}
	for name, f := range ofFloats {
		l[name] = function{1, 1, numeric(func(v []message.Value) message.Value { return message.Float64Value(f(v[0].Float())) })}
	}
	return l
})

var functions = sync.OnceValue(func() conf.FunctionsTable {
	table := conf.FunctionsTable{}
	for name, f := range library() {
		table[name] = &builtin.Function{Name: name, Func: f.run}
	}
	return table
})

func functionNames() []string {
	names := slices.Clone(builtin.Names)
	for name := range library() {
		if !strings.HasPrefix(name, "$") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func result(v message.Value) (any, error) {
	if !v.Good() {
		return nil, errors.New(v.Text())
	}
	return &v, nil
}

func notNumber(x any) error { return fmt.Errorf("%.40s is not a number", toValue(x).AppendJSON(nil)) }

// arithmetic leaves operands that are not both numbers, such as text and times, to other.
func arithmetic(op func(a, b message.Value) message.Value, other func(a, b any) any) implementation {
	return func(args ...any) (any, error) {
		a, okA := number(args[0])
		b, okB := number(args[1])
		switch {
		case okA && okB:
			return result(op(a, b))
		case other != nil:
			return other(plain(args[0]), plain(args[1])), nil
		case okA:
			return nil, notNumber(args[1])
		default:
			return nil, notNumber(args[0])
		}
	}
}

// comparison refuses a number against anything else but nil, since `pump == 1` would never be true.
func comparison(holds func(int) bool, other func(a, b any) bool) implementation {
	return func(args ...any) (any, error) {
		a, okA := number(args[0])
		b, okB := number(args[1])
		switch {
		case okA && okB:
			return holds(exact.Compare(a, b)), nil
		case okA && args[1] != nil:
			return nil, notNumber(args[1])
		case okB && args[0] != nil:
			return nil, notNumber(args[0])
		case boolAndText(args[0], args[1]) || boolAndText(args[1], args[0]):
			return nil, fmt.Errorf("%#v cannot be compared with %#v; write true or false, without quotes", args[0], args[1])
		default:
			return other(plain(args[0]), plain(args[1])), nil
		}
	}
}

// boolAndText finds pump != "off", which would hold whatever the pump does.
func boolAndText(a, b any) bool {
	_, isBool := a.(bool)
	_, isText := b.(string)
	return isBool && isText
}

func numbers(args []any) ([]message.Value, error) {
	values := make([]message.Value, len(args))
	for i, arg := range args {
		var ok bool
		values[i], ok = number(arg)
		if !ok {
			return nil, notNumber(arg)
		}
	}
	return values, nil
}

func numeric(f func([]message.Value) message.Value) implementation {
	return func(args ...any) (any, error) {
		values, err := numbers(args)
		if err != nil {
			return nil, err
		}
		return result(f(values))
	}
}

// flatten replaces the lists among args with their items.
func flatten(args []any) (items []any) {
	for _, arg := range args {
		list := reflect.ValueOf(arg)
		if list.Kind() != reflect.Slice {
			items = append(items, arg)
			continue
		}
		for i := range list.Len() {
			items = append(items, list.Index(i).Interface())
		}
	}
	return items
}

func overLists(f func([]message.Value) message.Value) implementation {
	run := numeric(f)
	return func(args ...any) (any, error) { return run(flatten(args)...) }
}

func sum(values []message.Value) message.Value {
	total := message.IntValue(0)
	for _, v := range values {
		total = exact.Add(total, v)
		if !total.Good() {
			break
		}
	}
	return total
}

func clamp(v []message.Value) message.Value {
	switch {
	case exact.Compare(v[1], v[2]) > 0:
		return message.BadValue("clamp's low limit is above its high one")
	case exact.Compare(v[0], v[1]) < 0:
		return v[1]
	case exact.Compare(v[0], v[2]) > 0:
		return v[2]
	default:
		return v[0]
	}
}

func rounding(way exact.Rounding) implementation {
	return numeric(func(v []message.Value) message.Value {
		if len(v) == 1 {
			return exact.Round(v[0], 0, way)
		}
		if v[1].Kind() != message.Int || v[1].Bits() > message.MaxPlaces {
			return message.BadValue("the places to round to must be from 0 to 18")
		}
		return exact.Round(v[0], int(v[1].Int()), way)
	})
}

// conversion also takes text that holds a number, and true and false as 1 and 0.
func conversion(f func(message.Value) message.Value) implementation {
	return func(args ...any) (_ any, err error) {
		v := toValue(args[0])
		switch v.Kind() {
		case message.Text:
			v, err = message.ParseNumber(strings.TrimSpace(v.Text()))
		case message.Bool:
			v = message.IntValue(v.Int())
		}
		if err != nil || !v.IsNumber() {
			return nil, notNumber(args[0])
		}
		return result(f(v))
	}
}

func in(args ...any) (any, error) {
	needle, ok := number(args[0])
	if !ok || reflect.ValueOf(args[1]).Kind() != reflect.Slice {
		return runtime.In(plain(args[0]), args[1]), nil
	}
	return slices.ContainsFunc(flatten(args[1:]), func(item any) bool {
		v, ok := number(item)
		return ok && exact.Compare(needle, v) == 0
	}), nil
}

func between(args ...any) (any, error) {
	v, err := numbers(args)
	return err == nil && exact.Compare(v[0], v[1]) >= 0 && exact.Compare(v[0], v[2]) <= 0, err
}

func integers(args []any) (x, y *big.Int, err error) {
	var both [2]*big.Int
	for i, arg := range args {
		v, ok := number(arg)
		if ok && v.Kind() == message.Int {
			both[i] = big.NewInt(v.Int())
		} else if r := v.Rat(); ok && r.IsInt() {
			both[i] = r.Num()
		} else {
			return nil, nil, fmt.Errorf("%.40s is not a whole number", toValue(arg).AppendJSON(nil))
		}
	}
	return both[0], both[1], nil
}

func integer(n *big.Int) (any, error) {
	switch {
	case n.IsInt64():
		return result(message.IntValue(n.Int64()))
	case n.IsUint64():
		return result(message.UintValue(n.Uint64()))
	default:
		return nil, errors.New("the result does not fit in 64 bits")
	}
}

func bitwise(op func(z, x, y *big.Int) *big.Int) implementation {
	return func(args ...any) (any, error) {
		x, y, err := integers(args)
		if err != nil {
			return nil, err
		}
		return integer(op(x, x, y))
	}
}

func shift(op func(z, x *big.Int, n uint) *big.Int) implementation {
	return func(args ...any) (any, error) {
		x, n, err := integers(args)
		if err != nil {
			return nil, err
		}
		if !n.IsUint64() || n.Uint64() > 63 {
			return nil, errors.New("bits are numbered from 0 to 63")
		}
		return integer(op(x, x, uint(n.Uint64())))
	}
}

func bit(args ...any) (any, error) {
	shifted, err := shift((*big.Int).Rsh)(args...)
	return err == nil && shifted.(*message.Value).Bits()&1 == 1, err
}

func mean(v []message.Value) message.Value { return exact.Div(sum(v), message.IntValue(int64(len(v)))) }
