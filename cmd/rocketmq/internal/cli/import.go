package cli

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rocketmqgo/rocketmq-go"
)

// maxJSONLine has room for the largest body with each byte escaped, as in \u001b.
const maxJSONLine = 8 * maxBody

// jsonInput reads the messages that --json has printed.
func jsonInput(in io.Reader, topic string, keepIDs bool) lineInput {
	return lineInput{text: asUTF8(in), maxLine: maxJSONLine, parse: func(line []byte) (*rocketmq.Message, error) {
		m, err := parseMessage(line)
		if err != nil {
			return nil, err
		}
		if m.Topic = topic; !keepIDs {
			m.ID = ""
		}
		return m, nil
	}}
}

// asUTF8 follows a byte order mark and drops it. Windows PowerShell saves a command's output as UTF-16.
func asUTF8(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

// printedFields are the names in a [jsonMessage].
var printedFields = func() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[jsonMessage]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, strings.ToLower(name))
	}
	return names
}()

// parseMessage takes what a sender chooses from a [jsonMessage], and ignores what the brokers added.
func parseMessage(line []byte) (*rocketmq.Message, error) {
	if !utf8.Valid(line) {
		return nil, errors.New("it is not UTF-8; a binary body belongs in bodyBase64")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil {
		reason := "it is not a JSON object"
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			reason = fmt.Sprintf("%v, at byte %d", syntax, syntax.Offset)
		}
		return nil, fmt.Errorf("%s; each line must be one whole message, as --json and jq -c print them", reason)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(printedFields, strings.ToLower(name)) { // a misspelt one would be lost silently
			return nil, fmt.Errorf("a message has no field %.80q", name)
		}
	}
	var j struct {
		ID, Tag, ShardingKey, Body, BodyBase64, BodyError string
		Keys                                              []string
		Properties                                        map[string]string
		Flag                                              int32
		Priority                                          *int
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(line, &j)); ok {
		return nil, fmt.Errorf("%s has a JSON %.80s where a %v belongs", mismatch.Field, mismatch.Value, mismatch.Type)
	}
	m := &rocketmq.Message{ID: j.ID, Body: []byte(j.Body), Tag: j.Tag, Keys: j.Keys, ShardingKey: j.ShardingKey, Properties: j.Properties, Flag: j.Flag, Priority: j.Priority}
	switch {
	case j.BodyError != "":
		return nil, fmt.Errorf("its body could not be read when it was printed: %.200s", j.BodyError)
	case j.Body != "" && j.BodyBase64 != "":
		return nil, errors.New("it has both body and bodyBase64")
	case j.BodyBase64 != "":
		var err error
		if m.Body, err = base64.StdEncoding.DecodeString(j.BodyBase64); err != nil {
			return nil, fmt.Errorf("bodyBase64: %w", err)
		}
	}
	return m, nil
}
