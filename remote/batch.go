package remote

// BatchEntryOverhead is what a batch entry takes besides its body and properties.
const BatchEntryOverhead = 22

// BatchEntry is one message in the body of a batch request.
type BatchEntry struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

// AppendBatchEntry appends one message to the body of a batch request.
func AppendBatchEntry(dst []byte, flag int32, body, properties []byte) []byte {
	dst = be.AppendUint32(dst, uint32(BatchEntryOverhead+len(body)+len(properties)))
	dst = be.AppendUint64(dst, 0) // the broker fills in the magic number and the CRC
	dst = be.AppendUint32(dst, uint32(flag))
	dst = append(be.AppendUint32(dst, uint32(len(body))), body...)
	return append(be.AppendUint16(dst, uint16(len(properties))), properties...)
}

// DecodeBatch decodes the body of a batch request. The entries' bodies share its memory.
func DecodeBatch(data []byte) ([]BatchEntry, error) {
	var entries []BatchEntry
	for in := (cursor{data: data}); len(in.data) > 0; {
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
