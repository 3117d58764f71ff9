package remote

import (
	"encoding/hex"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
)

// Bits of a message's SysFlag.
const (
	SysCompressed = 0x1

	SysTransactionMask     = 0xC
	SysTransactionPrepared = 0x4
	SysTransactionCommit   = 0x8
	SysTransactionRollback = 0xC

	SysBornHostV6  = 0x10
	SysStoreHostV6 = 0x20
	SysInnerBatch  = 0xC0 // both bits: the body is batch entries

	SysCompressionMask = 0x700
	SysLZ4             = 0x100
	SysZstd            = 0x200
	SysZlib            = 0x300 // older clients leave the type 0
)

const (
	magicV1 = 0xDAA320A7
	magicV2 = 0xDAA320AB // the topic's length takes two bytes

	minRecordSize = 91
)

// Record is a message as a broker stores and returns it.
type Record struct {
	Topic           string
	QueueID         int
	QueueOffset     int64
	CommitLogOffset int64
	Flag            int32
	SysFlag         int32
	BornTimestamp   int64 // epoch milliseconds
	StoreTimestamp  int64
	BornHost        netip.AddrPort
	StoreHost       netip.AddrPort
	ReconsumeTimes  int
	PreparedOffset  int64 // of the half message, in a committed transaction
	Body            []byte
	Properties      Properties
}

// AppendRecord appends r as stored. It sets the two IPv6 bits itself.
func AppendRecord(dst []byte, r *Record) []byte {
	sysFlag := r.SysFlag &^ (SysBornHostV6 | SysStoreHostV6)
	if r.BornHost.Addr().Is6() {
		sysFlag |= SysBornHostV6
	}
	if r.StoreHost.Addr().Is6() {
		sysFlag |= SysStoreHostV6
	}
	magic := uint32(magicV1)
	if len(r.Topic) > math.MaxInt8 {
		magic = magicV2
	}

	start := len(dst)
	dst = slices.Grow(dst, minRecordSize+len(r.Body)+len(r.Topic)+len(r.Properties))
	dst = be.AppendUint32(dst, 0)
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, crc32.ChecksumIEEE(r.Body)&math.MaxInt32)
	dst = be.AppendUint32(dst, uint32(r.QueueID))
	dst = be.AppendUint32(dst, uint32(r.Flag))
	dst = be.AppendUint64(dst, uint64(r.QueueOffset))
	dst = be.AppendUint64(dst, uint64(r.CommitLogOffset))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = appendHost(be.AppendUint64(dst, uint64(r.BornTimestamp)), r.BornHost)
	dst = appendHost(be.AppendUint64(dst, uint64(r.StoreTimestamp)), r.StoreHost)
	dst = be.AppendUint32(dst, uint32(r.ReconsumeTimes))
	dst = be.AppendUint64(dst, uint64(r.PreparedOffset))
	dst = append(be.AppendUint32(dst, uint32(len(r.Body))), r.Body...)
	if magic == magicV2 {
		dst = append(dst, byte(len(r.Topic)>>8))
	}
	dst = append(append(dst, byte(len(r.Topic))), r.Topic...)
	dst = append(be.AppendUint16(dst, uint16(len(r.Properties))), r.Properties...)
	be.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// DecodeRecord decodes the record at the start of data, and returns its size.
// The body shares data's memory; the strings do not. An error with a size above
// 0 means that the record can be stepped over, and that its offsets are filled in.
func DecodeRecord(data []byte) (r Record, size int, err error) {
	in := cursor{data: data}
	if size = int(in.int32()); size < minRecordSize || size > len(data) {
		return r, 0, malformed("record: it claims %d bytes, and %d are left", size, len(data))
	}
	in.data = data[4:size]
	magic := uint32(in.int32())
	in.int32() // the body's CRC, which no client checks
	r.QueueID = int(in.int32())
	r.Flag = in.int32()
	r.QueueOffset = in.int64()
	r.CommitLogOffset = in.int64()
	if magic != magicV1 && magic != magicV2 {
		return r, size, malformed("record: unknown magic number %#x", magic)
	}
	r.SysFlag = in.int32()
	r.BornTimestamp, r.BornHost = in.int64(), in.host(r.SysFlag&SysBornHostV6 != 0)
	r.StoreTimestamp, r.StoreHost = in.int64(), in.host(r.SysFlag&SysStoreHostV6 != 0)
	r.ReconsumeTimes = int(in.int32())
	r.PreparedOffset = in.int64()
	r.Body = in.take(int(in.int32()))

	topicWidth := 1
	if magic == magicV2 {
		topicWidth = 2
	}
	topic, rest, ok := cutSized(string(in.data), topicWidth)
	properties, _, alsoOK := cutSized(rest, 2)
	if in.short || !ok || !alsoOK {
		return r, size, malformed("record: a length runs past its end")
	}
	r.Topic, r.Properties = topic, Properties(properties)
	return r, size, nil
}

// DecodeRecords decodes records that lie back to back, up to the first bad one.
func DecodeRecords(data []byte) ([]Record, error) {
	var records []Record
	for len(data) > 0 {
		r, size, err := DecodeRecord(data)
		if err != nil {
			return records, err
		}
		records, data = append(records, r), data[size:]
	}
	return records, nil
}

// AppendOffsetID appends the id by which a broker names a stored record.
func AppendOffsetID(dst []byte, storeHost netip.AddrPort, commitLogOffset int64) []byte {
	const digits = "0123456789ABCDEF"
	var raw [28]byte
	for _, b := range be.AppendUint64(appendHost(raw[:0], storeHost), uint64(commitLogOffset)) {
		dst = append(dst, digits[b>>4], digits[b&0xF])
	}
	return dst
}

// ParseOffsetID is the reverse of [AppendOffsetID].
func ParseOffsetID(id string) (storeHost netip.AddrPort, commitLogOffset int64, err error) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 16 && len(raw) != 28 {
		return storeHost, 0, malformed("offset id %.60q: want 32 or 56 hex digits", id)
	}
	in := cursor{data: raw}
	return in.host(len(raw) == 28), in.int64(), nil
}

func appendHost(dst []byte, host netip.AddrPort) []byte {
	ip := host.Addr().As16()
	if host.Addr().Is6() {
		dst = append(dst, ip[:12]...)
	}
	return be.AppendUint32(append(dst, ip[12:]...), uint32(host.Port()))
}

// cursor reads big-endian values. Past the end it gives zeros and sets short.
type cursor struct {
	data  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.data) {
		c.data, c.short = nil, true
		return nil
	}
	taken := c.data[:n:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) int32() int32 {
	if b := c.take(4); b != nil {
		return int32(be.Uint32(b))
	}
	return 0
}

func (c *cursor) int64() int64 { return int64(c.int32())<<32 | int64(uint32(c.int32())) }

func (c *cursor) host(v6 bool) netip.AddrPort {
	size := 4
	if v6 {
		size = 16
	}
	ip, _ := netip.AddrFromSlice(c.take(size))
	return netip.AddrPortFrom(ip, uint16(c.int32()))
}
