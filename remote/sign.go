package remote

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// Names of the header fields that signing adds.
const (
	FieldAccessKey     = "AccessKey"
	FieldSecurityToken = "SecurityToken"
	FieldSignature     = "Signature"
)

// Keys sign a request for ACL 1.0 and 2.0 alike.
type Keys struct {
	AccessKey     string
	SecretKey     string `json:"-"`
	SecurityToken string `json:"-"`
}

// Format hides the secrets from every fmt verb.
func (k Keys) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "{AccessKey:%s}", k.AccessKey) }

// appendSignature signs the fields packed in dst[start:].
func (k Keys) appendSignature(dst []byte, start int, body []byte, parts [][]byte) []byte {
	dst = appendField(dst, FieldAccessKey, k.AccessKey)
	dst = appendField(dst, FieldSecurityToken, k.SecurityToken)
	return appendField(dst, FieldSignature, Signature(k.SecretKey, Fields{string(dst[start:])}, body, parts...))
}

// Signature returns the HMAC of the values, in the order of their names, and the body.
func Signature(secret string, fields Fields, body []byte, parts ...[]byte) string {
	type field struct{ name, value string }
	sorted := make([]field, 0, 24) // enough for any header, and small enough for the stack
	for name, value := range fields.All() {
		if name != FieldSignature {
			sorted = append(sorted, field{name, value})
		}
	}
	slices.SortStableFunc(sorted, func(a, b field) int { return strings.Compare(a.name, b.name) })
	content := make([]byte, 0, len(fields.packed))
	for i, f := range sorted {
		if i+1 == len(sorted) || sorted[i+1].name != f.name { // the last of a repeated name wins
			content = append(content, f.value...)
		}
	}
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write(content)
	mac.Write(body)
	for _, part := range parts {
		mac.Write(part)
	}
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
