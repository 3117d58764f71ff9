package remote

import (
	"encoding/json"
	"maps"
	"math"
	"strconv"
)

func appendJSONHeader(dst []byte, c *Command) []byte {
	fields := Fields{string(appendAllFields(nil, c))}
	header, _ := json.Marshal(struct { // strings and numbers always encode
		Code     int               `json:"code"`
		Fields   map[string]string `json:"extFields,omitempty"`
		Flag     int32             `json:"flag"`
		Language string            `json:"language"`
		Opaque   int32             `json:"opaque"`
		Remark   string            `json:"remark,omitempty"`
		Version  int               `json:"version"`
	}{c.Code, maps.Collect(fields.All()), c.Flag, c.Language.String(), c.Opaque, c.Remark, c.Version})
	return append(dst, header...)
}

// decodeJSONHeader is on the hot path, because RocketMQ 5 answers in JSON
// whatever it was asked in. It packs the fields in scratch, which it returns
// for reuse, and allocates once.
func decodeJSONHeader(header, scratch []byte, c *Command) ([]byte, error) {
	s := scanner{data: header}
	var remark []byte
	c.Encoding = JSON
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch name := s.key(); string(name) {
		case "code":
			c.Code = int(s.int32())
		case "version":
			c.Version = int(s.int32())
		case "opaque":
			c.Opaque = s.int32()
		case "flag":
			c.Flag = s.int32()
		case "language":
			c.Language = parseLanguage(s.text())
		case "remark":
			remark = s.text()
		case "extFields":
			scratch = packJSONFields(&s, scratch)
		default:
			s.skip(0)
		}
	}
	if err := s.finish(); err != nil {
		return scratch, malformed("header: %v", err)
	}
	fieldsSize := len(scratch)
	scratch = append(scratch, remark...)
	both := string(scratch)
	c.Fields.packed, c.Remark = both[:fieldsSize], both[fieldsSize:]
	return scratch, nil
}

func packJSONFields(s *scanner, packed []byte) []byte {
	if s.peek() != '{' {
		s.skip(0)
		return packed
	}
	for more := s.open('{', '}'); more; more = s.next('}') {
		name := s.key()
		if len(name) > math.MaxInt16 {
			s.fail("a field name is too long")
		}
		packed = appendField(packed, name, s.text())
	}
	return packed
}

func (s *scanner) int32() int32 {
	n, err := strconv.ParseInt(string(s.text()), 10, 32)
	if err != nil {
		s.fail("want a 32-bit number")
	}
	return int32(n)
}
