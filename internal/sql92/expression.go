package sql92

import (
	"cmp"
	"strconv"
	"strings"
)

// A value is nil (unknown), a bool, a string, an int32, an int64, a float64, or failed.
type failure struct{}

// failed stands for an exception in the broker: the whole filter does not match.
var failed any = failure{}

type properties = func(name string) string

type expression struct {
	eval                               func(properties) any
	isLiteral, isProperty, isCondition bool
}

func (e expression) isNull() bool { return e.isLiteral && e.eval(nil) == nil }

var (
	orderings = map[string]func(int) bool{
		"<":  func(c int) bool { return c < 0 },
		"<=": func(c int) bool { return c <= 0 },
		">":  func(c int) bool { return c > 0 },
		">=": func(c int) bool { return c >= 0 },
	}
	textTests = map[string]func(text, part string) bool{
		"CONTAINS": strings.Contains, "STARTSWITH": strings.HasPrefix, "ENDSWITH": strings.HasSuffix,
	}
)

func literal(v any) expression {
	_, isBool := v.(bool)
	return expression{isLiteral: true, isCondition: isBool || v == nil, eval: func(properties) any { return v }}
}

func property(name string) expression {
	return expression{isProperty: true, eval: func(get properties) any {
		if text := get(name); text != "" {
			return text
		}
		return nil
	}}
}

// testOrNull is a condition on e's value, which may be unknown.
func testOrNull(e expression, f func(any) any) expression {
	return expression{isCondition: true, eval: func(get properties) any {
		if v := e.eval(get); v != failed {
			return f(v)
		}
		return failed
	}}
}

// test is a condition on e's value, and unknown if that is.
func test(e expression, f func(any) any) expression {
	return testOrNull(e, func(v any) any {
		if v == nil {
			return nil
		}
		return f(v)
	})
}

func not(e expression) expression { return test(e, func(v any) any { return v == false }) }

func negate(e expression) expression {
	negated := test(e, func(v any) any {
		switch n := v.(type) {
		case int32:
			return -n
		case int64:
			return -n
		case float64:
			return -n
		}
		return nil
	})
	negated.isCondition = false
	return negated
}

// logic is OR if decisive is true, and AND if it is false.
func logic(left, right expression, decisive bool) expression {
	return expression{isCondition: true, eval: func(get properties) any {
		l := left.eval(get)
		if l == decisive || l == failed {
			return l
		}
		if r := right.eval(get); r != !decisive {
			return r
		}
		return l
	}}
}

func equal(left, right expression) expression {
	return expression{isCondition: true, eval: func(get properties) any {
		switch l, r := left.eval(get), right.eval(get); {
		case l == failed || r == failed:
			return failed
		case l == r:
			return true
		case l == nil:
			return nil
		case r == nil:
			return false
		default:
			return compare(l, r, func(c int) bool { return c == 0 })
		}
	}}
}

func order(left expression, holds func(int) bool, right expression) expression {
	return expression{isCondition: true, eval: func(get properties) any {
		l, r := left.eval(get), right.eval(get)
		if l == nil || r == nil {
			return nil
		}
		if _, isText := r.(string); isText && !isNumber(l) {
			l, r = convert(l, 0.0), convert(r, 0.0)
		}
		return compare(l, r, holds)
	}}
}

func compare(l, r any, holds func(int) bool) any {
	if _, isBool := l.(bool); !isBool {
		l, r = convert(l, r), convert(r, l)
	}
	if l == failed || r == failed {
		return failed
	}
	if !isNumber(l) || !isNumber(r) {
		if l == r {
			return holds(0)
		}
		return holds(-1)
	}
	li, lWhole := asInteger(l)
	ri, rWhole := asInteger(r)
	if lWhole && rWhole {
		return holds(cmp.Compare(li, ri))
	}
	return holds(cmp.Compare(asFloat(l), asFloat(r)))
}

// convert gives text the type of like, so "5.5" fails beside an integer.
func convert(v, like any) any {
	text, isText := v.(string)
	if !isText {
		return v
	}
	var err error
	switch like.(type) {
	case bool:
		v = strings.EqualFold(text, "true")
	case int32:
		v, err = strconv.ParseInt(text, 10, 32)
	case int64:
		v, err = strconv.ParseInt(text, 10, 64)
	case float64:
		v, err = strconv.ParseFloat(strings.TrimSpace(text), 64)
	}
	if err != nil {
		return failed
	}
	return v
}

func asInteger(v any) (int64, bool) {
	if n, is := v.(int32); is {
		return int64(n), true
	}
	n, is := v.(int64)
	return n, is
}

func asFloat(v any) float64 {
	if n, is := asInteger(v); is {
		return float64(n)
	}
	return v.(float64)
}

func isNumber(v any) bool {
	_, isInteger := asInteger(v)
	_, isFloat := v.(float64)
	return isInteger || isFloat
}
