// Package enum gives the constants of a setting their names, for files, the environment and logs.
package enum

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// Choice is one value of a setting. Name is that of its Go constant, and Aliases are its other spellings.
type Choice[T comparable] struct {
	Value   T
	Name    string
	Aliases []string
}

// Of makes a [Choice].
func Of[T comparable](value T, name string, aliases ...string) Choice[T] {
	return Choice[T]{value, name, aliases}
}

// Set is all the choices of one setting.
type Set[T comparable] struct {
	field   string
	choices []Choice[T]
}

// NewSet returns the set for the named field of a config.
func NewSet[T comparable](field string, choices ...Choice[T]) Set[T] { return Set[T]{field, choices} }

// separators are ignored, so that OrderByKey, ORDER_BY_KEY and order-by-key are one name.
var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Parse stores the value that text names, in any letter case. Blank text, as
// from a variable that is set and empty, is the zero value and so the default.
func (s Set[T]) Parse(into *T, text []byte) error {
	given := strings.TrimSpace(string(text))
	if given == "" {
		*into = *new(T)
		return nil
	}
	bare := separators.Replace(given)
	isGiven := func(name string) bool { return strings.EqualFold(separators.Replace(name), bare) }
	for _, choice := range s.choices {
		if isGiven(choice.Name) || slices.ContainsFunc(choice.Aliases, isGiven) {
			*into = choice.Value
			return nil
		}
	}
	return invalid.Fieldf(s.field, "%.60q is not %s", given, s.list())
}

// Check refuses a value that is not among the choices.
func (s Set[T]) Check(value T) error {
	if _, ok := s.name(value); ok {
		return nil
	}
	return invalid.Field(s.field, "it must be "+s.list())
}

func (s Set[T]) name(value T) (string, bool) {
	i := slices.IndexFunc(s.choices, func(c Choice[T]) bool { return c.Value == value })
	if i < 0 {
		return "", false
	}
	return s.choices[i].Name, true
}

func (s Set[T]) list() string {
	names := make([]string, len(s.choices))
	for i, choice := range s.choices {
		names[i] = choice.Name
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// Name returns the name of value or, if it has none, its number in the form "Order(7)".
func Name[T ~int | ~uint8](s Set[T], value T) string {
	if name, ok := s.name(value); ok {
		return name
	}
	return fmt.Sprintf("%s(%d)", s.field, int(value))
}
