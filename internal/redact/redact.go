// Package redact keeps a password or a token in NamesrvURL out of errors and logs.
package redact

import (
	"reflect"
	"slices"
	"strings"
)

const mask = "xxxxx"

// URL hides the user information and the query. It does not parse the text, since
// a password with a character that should have been escaped is a secret too.
func URL(text string) string {
	scheme := ""
	if end := strings.Index(text, "://"); end >= 0 && !strings.ContainsAny(text[:end], ":@?") {
		scheme, text = text[:end+len("://")], text[end+len("://"):]
	}
	text, query, hasQuery := strings.Cut(text, "?")
	if strings.Contains(query, "@") { // then the "?" may be a part of the password
		return scheme + mask
	}
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		text = mask + text[at:]
	}
	if hasQuery {
		text += "?" + mask
	}
	return scheme + text
}

// Config returns a struct with the exported fields of config, those that it embeds included, and NamesrvURL
// masked. Its type has no methods, so config's own String and LogValue can print it.
func Config(config any) any {
	from := reflect.ValueOf(config)
	fields := slices.DeleteFunc(reflect.VisibleFields(from.Type()), func(f reflect.StructField) bool { return f.Anonymous || !f.IsExported() })
	to := reflect.New(reflect.StructOf(fields)).Elem()
	for i, field := range fields {
		if to.Field(i).Set(from.FieldByIndex(field.Index)); field.Name == "NamesrvURL" {
			to.Field(i).SetString(URL(to.Field(i).String()))
		}
	}
	return to.Interface()
}
