package remote

import (
	"encoding/hex"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/slab"
	"github.com/rocketmqgo/rocketmq-go/internal/upperhex"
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

	minRecordSize  = 91
	recordHeadSize = 48 // up to the first host, whose size varies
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
	size, err = r.decode(data, nil)
	return r, size, err
}

// RecordDecoder is [DecodeRecord] for many records, whose strings then share allocations of 1 KiB.
type RecordDecoder struct{ texts slab.Text }

// Decode overwrites r.
func (d *RecordDecoder) Decode(r *Record, data []byte) (size int, err error) {
	*r = Record{}
	return r.decode(data, &d.texts)
}

func (r *Record) decode(data []byte, texts *slab.Text) (size int, err error) {
	if len(data) >= 4 {
		size = int(int32(be.Uint32(data)))
	}
	if size < minRecordSize || size > len(data) {
		return 0, malformed("record: it claims %d bytes, and %d are left", size, len(data))
	}
	head := (*[recordHeadSize]byte)(data) // at 8 is the body's CRC, which no client checks
	r.QueueID, r.Flag = int(int32(be.Uint32(head[12:]))), int32(be.Uint32(head[16:]))
	r.QueueOffset, r.CommitLogOffset = int64(be.Uint64(head[20:])), int64(be.Uint64(head[28:]))
	magic := be.Uint32(head[4:])
	if magic != magicV1 && magic != magicV2 {
		return size, malformed("record: unknown magic number %#x", magic)
	}
	r.SysFlag, r.BornTimestamp = int32(be.Uint32(head[36:])), int64(be.Uint64(head[40:]))

	in := cursor{data: data[recordHeadSize:size]}
	r.BornHost = in.host(r.SysFlag&SysBornHostV6 != 0)
	r.StoreTimestamp, r.StoreHost = in.int64(), in.host(r.SysFlag&SysStoreHostV6 != 0)
	r.ReconsumeTimes = int(in.int32())
	r.PreparedOffset = in.int64()
	r.Body = in.take(int(in.int32()))

	topicWidth := 1
	if magic == magicV2 {
		topicWidth = 2
	}
	topic, rest, ok := cutSized(texts.String(in.rest()), topicWidth)
	properties, _, alsoOK := cutSized(rest, 2)
	if in.short || !ok || !alsoOK {
		return size, malformed("record: a length runs past its end")
	}
	r.Topic, r.Properties = topic, Properties(properties)
	return size, nil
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
	var raw [28]byte
	return upperhex.Append(dst, be.AppendUint64(appendHost(raw[:0], storeHost), uint64(commitLogOffset)))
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
	return be.AppendUint64(dst, uint64(be.Uint32(ip[12:]))<<32|uint64(host.Port()))
}
