package remote

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// MaxFrameSize is the most that a broker reads in one frame, the length prefix
// included. It keeps most replies within that too.
const MaxFrameSize = 16 << 20

// MaxPopReplySize is one exception. A broker does not limit the reply to a POP, which
// can hold a message of 4 MiB from each queue, and it has leased them by then.
const MaxPopReplySize = MaxPopMessages * (4<<20 + 64<<10)

// MaxListingSize is the other. A broker does not limit a table either, or the reply to a search, which can hold 64 messages of 4 MiB.
const MaxListingSize = 64 * (4<<20 + 64<<10)

// isListing reports whether the reply to a request grows with what the peer holds.
func isListing(code int) bool {
	switch code {
	case QueryMessage, GetAllTopicConfig, GetAllGroupConfig, GetAllConsumerOffset, GetAllConsumeStats, GetAllRequestModes,
		GetConsumeStats, GetTopicStats, GetTopicConsumers, GetGroupTopics, GetConsumerConns, GetTopicList, GetClusterTopics:
		return true
	}
	return false
}

// ErrFrameTooLarge matches the error for a frame over [MaxFrameSize].
var ErrFrameTooLarge = errors.New("frame too large")

const (
	prefixSize      = 8  // frame length, header encoding, header length
	binaryFixedSize = 13 // code, language, version, opaque, flag
	wireJSON        = 0
	wireBinary      = 1
)

var be = binary.BigEndian

// AppendFrame appends the encoded command to dst.
func AppendFrame(dst []byte, c *Command) ([]byte, error) {
	start := len(dst)
	dst = append(dst, make([]byte, prefixSize)...)
	encoding := uint32(wireBinary)
	if c.Encoding == JSON || int(int16(c.Code)) != c.Code {
		encoding = wireJSON
		dst = appendJSONHeader(dst, c)
	} else {
		dst = appendBinaryHeader(dst, c)
	}
	headerSize := len(dst) - start - prefixSize
	size := prefixSize + headerSize + c.bodySize()
	if size > MaxFrameSize && size > c.sizeLimit() {
		return dst[:start], fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameTooLarge, size, c.sizeLimit())
	}
	be.PutUint32(dst[start:], uint32(size-4))
	be.PutUint32(dst[start+4:], encoding<<24|uint32(headerSize))
	dst = append(slices.Grow(dst, c.bodySize()), c.Body...)
	for _, part := range c.Parts {
		dst = append(dst, part...)
	}
	return dst, nil
}

func (c *Command) sizeLimit() int {
	switch {
	case c.listing:
		return MaxListingSize
	case c.Fields.Decode(new(PopReply)) == nil:
		return MaxPopReplySize
	default:
		return MaxFrameSize
	}
}

func appendBinaryHeader(dst []byte, c *Command) []byte {
	dst = be.AppendUint16(dst, uint16(c.Code))
	dst = append(dst, byte(c.Language))
	dst = be.AppendUint16(dst, uint16(c.Version))
	dst = be.AppendUint32(dst, uint32(c.Opaque))
	dst = be.AppendUint32(dst, uint32(c.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(c.Remark))), c.Remark...)
	sizeAt := len(dst)
	dst = appendAllFields(be.AppendUint32(dst, 0), c)
	be.PutUint32(dst[sizeAt:], uint32(len(dst)-sizeAt-4))
	return dst
}

func appendAllFields(dst []byte, c *Command) []byte {
	start := len(dst)
	dst = appendHeader(append(dst, c.Fields.packed...), c.Header)
	if c.Keys.AccessKey != "" {
		dst = c.Keys.appendSignature(dst, start, c.Body, c.Parts)
	}
	return dst
}

func decodeBinaryHeader(header []byte, c *Command) error {
	if len(header) < binaryFixedSize {
		return malformed("header of %d bytes", len(header))
	}
	c.Code = int(int16(be.Uint16(header)))
	c.Language = Language(header[2])
	c.Version = int(int16(be.Uint16(header[3:])))
	c.Opaque = int32(be.Uint32(header[5:]))
	c.Flag = int32(be.Uint32(header[9:]))

	remark, rest, ok := cutSized(string(header[binaryFixedSize:]), 4)
	if ok {
		c.Remark = remark
		c.Fields.packed, _, ok = cutSized(rest, 4)
	}
	for rest = c.Fields.packed; ok && rest != ""; {
		_, _, rest, ok = cutField(rest)
	}
	if !ok {
		return malformed("header: a length runs past its end")
	}
	return nil
}
