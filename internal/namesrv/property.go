package namesrv

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

// shellWord is a run of characters in which quotes protect spaces.
var shellWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)

// property returns a JVM-style -Dname=value: from the program's arguments, or
// else from JAVA_OPT, or else from JAVA_OPTS.
func property(name string) string {
	var args []string
	if len(os.Args) > 0 {
		args = os.Args[1:]
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	for _, words := range [][]string{
		args,
		shellWord.FindAllString(os.Getenv("JAVA_OPT"), -1),
		shellWord.FindAllString(os.Getenv("JAVA_OPTS"), -1),
	} {
		if value := lastValue(words, "D"+name); value != "" {
			return value
		}
	}
	return ""
}

// lastValue also takes the spellings that package flag accepts: two dashes, and
// the value as the next word. As for a JVM, the last one wins.
func lastValue(words []string, flagName string) (value string) {
	unquote := strings.NewReplacer(`"`, "", `'`, "").Replace
	for i, word := range words {
		name, text, hasValue := strings.Cut(unquote(word), "=")
		if name != "-"+flagName && name != "--"+flagName {
			continue
		}
		if !hasValue && i+1 < len(words) {
			text = unquote(words[i+1])
		}
		value = strings.TrimSpace(text)
	}
	return value
}
