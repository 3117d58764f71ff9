// Package human writes values as people read them, and reads them as people type them.
package human

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Rate keeps a trickle from showing as nothing.
func Rate(perSecond float64) string {
	switch {
	case perSecond == 0:
		return "0"
	case perSecond < 0.01:
		return "<0.01"
	case perSecond < 10:
		return strconv.FormatFloat(perSecond, 'f', 2, 64)
	default:
		return strconv.FormatFloat(perSecond, 'f', 0, 64)
	}
}

// Percent takes a ratio.
func Percent(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) }

// Count returns "1 queue" or "2 queues".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Line makes any bytes safe as one line in a terminal: what would move the
// cursor, start an escape sequence or reorder the text is written as Go would quote it.
func Line(text string) string { return escape(text, "") }

// Text is [Line] for text that keeps its line breaks and tabs.
func Text(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

// JSON makes encoded JSON safe in a terminal without changing its value. An encoder escapes only some controls.
func JSON(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if r > '~' && harmful(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func harmful(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text, kept string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		broken := r == utf8.RuneError && size == 1
		if broken || harmful(r) && !strings.ContainsRune(kept, r) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// Preview is the start of a body, as a [Line].
func Preview(body []byte, runes int) string {
	end := 0
	for ; runes > 0 && end < len(body); runes-- {
		_, size := utf8.DecodeRune(body[end:])
		end += size
	}
	if end < len(body) {
		return Line(string(body[:end])) + "…"
	}
	return Line(string(body))
}

// Error is an error's text as a [Line], without the SDK's prefix.
func Error(err error) string { return Line(strings.ReplaceAll(err.Error(), "rocketmq: ", "")) }
