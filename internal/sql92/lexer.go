package sql92

import (
	"regexp"
	"slices"
	"strings"
)

type kind int

const (
	end    kind = iota
	symbol      // an operator, a bracket, or a keyword in upper case
	identifier
	integer
	decimal
	quoted
	illegal
)

type token struct {
	kind kind
	text string
}

var (
	blanks = regexp.MustCompile(`^(?:[ \t\n\r\f]|--[^\n\r]*[\n\r]|/\*(?s:.*?)\*/)+`)

	patterns = []struct {
		kind    kind
		pattern *regexp.Regexp
	}{
		{decimal, regexp.MustCompile(`^(?:(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+)`)},
		{integer, regexp.MustCompile(`^(?:0|[1-9]\d*[lL]?)`)},
		{quoted, regexp.MustCompile(`^'(?:''|[^'])*'`)},
		{identifier, regexp.MustCompile(`^[a-zA-Z_$][\w$]*`)},
		{symbol, regexp.MustCompile(`^(?:<>|<=|>=|[=<>(),+-])`)},
	}

	keywords = []string{"NOT", "AND", "OR", "BETWEEN", "IN", "TRUE", "FALSE", "NULL", "IS"}
)

// cut returns the first token of source, and what follows it.
func cut(source string, dialect Dialect) (token, string) {
	if source = source[len(blanks.FindString(source)):]; source == "" {
		return token{}, ""
	}
	for _, p := range patterns {
		text := p.pattern.FindString(source)
		if text == "" {
			continue
		}
		word := strings.ToUpper(text)
		if p.kind == identifier && (slices.Contains(keywords, word) || dialect == V5 && textTests[word] != nil) {
			return token{symbol, word}, source[len(text):]
		}
		return token{p.kind, text}, source[len(text):]
	}
	return token{illegal, source}, ""
}
