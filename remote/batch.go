package remote

// The layout of a batch entry.
const (
	BatchBodyAt        = 20 // bytes before the body
	BatchBodyGap       = 2  // bytes between the body and the properties, which end the entry
	BatchEntryOverhead = BatchBodyAt + BatchBodyGap
)

// BatchEntry is one message in the body of a batch request.
type BatchEntry struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

// AppendBatchEntry appends one message to the body of a batch request.
func AppendBatchEntry(dst []byte, flag int32, body, properties []byte) []byte {
	start := len(dst)
	dst = append(append(dst, make([]byte, BatchBodyAt)...), body...)
	dst = append(append(dst, make([]byte, BatchBodyGap)...), properties...)
	SealBatchEntry(dst[start:], flag, len(body))
	return dst
}

// SealBatchEntry fills in the rest of an entry whose body and properties are in place.
func SealBatchEntry(entry []byte, flag int32, bodySize int) {
	be.PutUint32(entry, uint32(len(entry)))
	be.PutUint64(entry[4:], 0) // the broker fills in the magic number and the CRC
	be.PutUint32(entry[12:], uint32(flag))
	be.PutUint32(entry[16:], uint32(bodySize))
	be.PutUint16(entry[BatchBodyAt+bodySize:], uint16(len(entry)-BatchEntryOverhead-bodySize))
}

// ExtendBatchEntry adds extra to the sizes recorded in a sealed entry. The caller
// must send that many bytes of further properties right after the entry.
func ExtendBatchEntry(entry []byte, extra int) {
	bodySize := int(be.Uint32(entry[16:]))
	be.PutUint32(entry, uint32(len(entry)+extra))
	be.PutUint16(entry[BatchBodyAt+bodySize:], uint16(len(entry)+extra-BatchEntryOverhead-bodySize))
}

// OpenBatchEntry returns the parts of one sealed entry, which share its memory.
func OpenBatchEntry(entry []byte) (flag int32, body, properties []byte) {
	bodyEnd := BatchBodyAt + be.Uint32(entry[16:])
	return int32(be.Uint32(entry[12:])), entry[BatchBodyAt:bodyEnd], entry[bodyEnd+BatchBodyGap:]
}

// DecodeBatch decodes the body of a batch request. The entries' bodies share its memory.
func DecodeBatch(data []byte) ([]BatchEntry, error) {
	var entries []BatchEntry
	for in := (cursor{data: data}); len(in.rest()) > 0; {
		in.take(12)
		entry := BatchEntry{Flag: in.int32(), Body: in.take(int(in.int32()))}
		if size := in.take(2); size != nil {
			entry.Properties = Properties(in.take(int(be.Uint16(size))))
		}
		if in.short {
			return nil, malformed("batch: entry %d runs past the end", len(entries))
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// IsBatch reports whether r holds a whole batch, as the records of a BatchCQ topic may.
func (r *Record) IsBatch() bool { return r.SysFlag&SysInnerBatch == SysInnerBatch }

// Unbatch returns the messages of a record that [Record.IsBatch]. Each has a queue offset
// of its own, and they share the commit-log offset and the memory of r.
func (r *Record) Unbatch() ([]Record, error) {
	entries, err := DecodeBatch(r.Body)
	messages := make([]Record, len(entries))
	for i, entry := range entries {
		m := *r
		m.QueueOffset += int64(i)
		m.Flag, m.Body, m.Properties = entry.Flag, entry.Body, r.Properties+"\x02"+entry.Properties
		messages[i] = m
	}
	return messages, err
}
