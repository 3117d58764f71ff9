package admin

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// encodeToken makes a plan into text that needs no escaping in a URL or a form.
// The kind names the plan's type and the version of its fields.
func encodeToken(kind string, plan any) string {
	fields, _ := json.Marshal(plan) // plans hold only strings and numbers
	return kind + "." + base64.RawURLEncoding.EncodeToString(fields)
}

func decodeToken(kind, token string, plan any) error {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(token), kind+".")
	if !ok {
		return invalid.Fieldf("Plan", "%.20q is not a plan of this kind and version; make a new preview", token)
	}
	fields, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(fields, plan) != nil {
		return invalid.Field("Plan", "it is damaged or cut short; make a new preview")
	}
	return nil
}
