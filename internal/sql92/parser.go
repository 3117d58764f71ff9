// Package sql92 evaluates RocketMQ's SQL92 filters as a broker does, oddities included.
package sql92

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Dialect is the broker's release.
type Dialect int

// V5 adds CONTAINS, STARTSWITH and ENDSWITH.
const (
	V5 Dialect = iota
	V4
)

const (
	maxLength  = 64 << 10
	maxNesting = 200
)

// Filter is a parsed expression.
type Filter struct{ root expression }

// Matches reports whether the expression is true, and not false, unknown or in
// error. property returns "" for one that the message lacks.
func (f *Filter) Matches(property func(name string) string) bool {
	return f.root.eval(property) == true
}

// Parse parses a filter. Like a broker, it ignores what follows a complete expression.
func Parse(source string, dialect Dialect) (*Filter, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("SQL92: the expression has %d bytes, and the limit is %d", len(source), maxLength)
	}
	p := parser{rest: source, dialect: dialect}
	p.advance()
	root := p.condition(p.or())
	if p.err != nil {
		return nil, p.err
	}
	return &Filter{root}, nil
}

// parser sees only the end of the source after its first error.
type parser struct {
	next    token
	rest    string
	dialect Dialect
	depth   int
	err     error
}

func (p *parser) fail(format string, args ...any) {
	p.err, p.next, p.rest = cmp.Or(p.err, fmt.Errorf("SQL92: "+format, args...)), token{}, ""
}

func (p *parser) unexpected(want string) {
	if p.next.kind == end {
		p.fail("want %s at the end", want)
	} else {
		p.fail("want %s at %.20q", want, p.next.text)
	}
}

func (p *parser) advance() token {
	taken := p.next
	if p.next, p.rest = cut(p.rest, p.dialect); p.next.kind == illegal {
		p.fail("cannot read %.20q", p.next.text)
	}
	return taken
}

func (p *parser) accept(text string) bool {
	if p.next != (token{symbol, text}) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(text)
	}
}

// condition checks that e can stand where true or false is wanted.
func (p *parser) condition(e expression) expression {
	if e.isProperty {
		return test(e, func(any) any { return false }) // a property is text, and so never true
	}
	if !e.isCondition {
		p.fail("a value stands where a condition is wanted")
	}
	return e
}

func (p *parser) or() expression {
	left := p.and()
	for p.accept("OR") {
		left = logic(p.condition(left), p.condition(p.and()), true)
	}
	return left
}

func (p *parser) and() expression {
	left := p.equality()
	for p.accept("AND") {
		left = logic(p.condition(left), p.condition(p.equality()), false)
	}
	return left
}

func (p *parser) equality() expression {
	for left := p.comparison(); ; {
		switch {
		case p.accept("="):
			left = p.equal(left, p.comparison())
		case p.accept("<>"):
			left = not(p.equal(left, p.comparison()))
		case p.accept("IS"):
			wantNull := !p.accept("NOT")
			p.expect("NULL")
			left = testOrNull(left, func(v any) any { return (v == nil) == wantNull })
		default:
			return left
		}
	}
}

func (p *parser) equal(left, right expression) expression {
	if left.isNull() || right.isNull() {
		p.fail("NULL cannot be compared; use IS NULL")
	}
	if left.isLiteral && right.isLiteral && left.isCondition && !right.isCondition {
		p.fail("TRUE and FALSE cannot be compared with another literal")
	}
	return equal(left, right)
}

func (p *parser) comparison() expression {
	for left := p.unary(); ; {
		if p.next.kind == symbol && orderings[p.next.text] != nil {
			left = p.order(left, p.advance().text, p.unary())
			continue
		}
		negated := p.accept("NOT")
		switch {
		case p.accept("BETWEEN"):
			left = p.between(left, negated)
		case p.accept("IN"):
			left = p.in(left, negated)
		case p.next.kind == symbol && textTests[p.next.text] != nil:
			holds, part := textTests[p.advance().text], p.text()
			left = testOrNull(left, func(v any) any {
				text, isText := v.(string)
				return isText && part != "" && holds(text, part) != negated
			})
		case negated:
			p.unexpected("BETWEEN or IN")
		default:
			return left
		}
	}
}

func (p *parser) order(left expression, operator string, right expression) expression {
	for _, e := range []expression{left, right} {
		if e.isCondition || e.isLiteral && !isNumber(e.eval(nil)) {
			p.fail("%s compares numbers only", operator)
		}
	}
	return order(left, orderings[operator], right)
}

func (p *parser) between(value expression, negated bool) expression {
	low := p.unary()
	p.expect("AND")
	high := p.unary()
	if negated {
		return logic(p.order(value, "<", low), p.order(value, ">", high), true)
	}
	if low.isLiteral && high.isLiteral && order(low, orderings[">"], high).eval(nil) == true {
		p.fail("the bounds of BETWEEN are in the wrong order")
	}
	return logic(p.order(value, ">=", low), p.order(value, "<=", high), false)
}

func (p *parser) in(value expression, negated bool) expression {
	if !value.isProperty {
		p.fail("IN needs a property on its left")
	}
	p.expect("(")
	list := map[any]bool{p.text(): true}
	for p.accept(",") {
		list[p.text()] = true
	}
	p.expect(")")
	return test(value, func(v any) any { return list[v] != negated })
}

func (p *parser) text() string {
	if p.next.kind != quoted {
		p.unexpected("text in single quotes")
		return ""
	}
	text := p.advance().text
	return strings.ReplaceAll(text[1:len(text)-1], "''", "'")
}

func (p *parser) unary() expression {
	defer func() { p.depth-- }()
	if p.depth++; p.depth > maxNesting {
		p.fail("nested more than %d deep", maxNesting)
	}
	switch {
	case p.accept("+"):
		return p.unary()
	case p.accept("-"):
		return negate(p.unary())
	case p.accept("NOT"):
		return not(p.condition(p.unary()))
	case p.accept("("):
		defer p.expect(")")
		return p.or()
	case p.accept("TRUE"):
		return literal(true)
	case p.accept("FALSE"):
		return literal(false)
	case p.accept("NULL"):
		return literal(nil)
	}
	switch p.next.kind {
	case identifier:
		return property(p.advance().text)
	case quoted:
		return literal(p.text())
	case integer, decimal:
		return literal(p.number())
	default:
		p.unexpected("a value")
		return literal(nil)
	}
}

func (p *parser) number() any {
	t := p.advance()
	if t.kind == decimal {
		f, err := strconv.ParseFloat(t.text, 64)
		if err != nil {
			p.fail("%.30s is out of range", t.text)
		}
		return f
	}
	n, err := strconv.ParseInt(strings.TrimRight(t.text, "lL"), 10, 64)
	if err != nil {
		p.fail("%.30s is out of range", t.text)
	}
	if int64(int32(n)) == n {
		return int32(n)
	}
	return n
}
