package admin

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

const (
	cursorFormat  = 1
	maxCursorText = 1 << 20
)

// cursor is a place between the messages of a topic, and a direction. A time alone would not do:
// messages share milliseconds, and a broker whose clock is behind stores new ones in the others' past.
// Times are in milliseconds, and not negative.
type cursor struct {
	backward bool
	from, to int64              // the span
	offsets  map[queueKey]int64 // of the first message after the place

	began   int64 // where the first page stood, for a queue that is new or whose broker was away then
	reached int64 // the time of the place, for a queue that has lost its offset
}

// queueKey is a queue of the cursor's topic.
type queueKey struct {
	broker string
	id     int
}

func keyOf(q rocketmq.Queue) queueKey { return queueKey{q.Broker, q.ID} }

// encode writes varints: the format, the direction and the four times, and then for each broker its name
// and its offsets by queue id. Each is its distance from the one before, and -1 is a queue without one.
func (c cursor) encode(wireTopic string) string {
	direction := int64(0)
	if c.backward {
		direction = 1
	}
	var data []byte
	for _, n := range []int64{cursorFormat, direction, c.from, End.UnixMilli() - c.to, c.began - c.from, c.reached - c.began} {
		data = binary.AppendVarint(data, n)
	}
	counts := map[string]int{}
	for q := range c.offsets {
		counts[q.broker] = max(counts[q.broker], q.id+1)
	}
	var previous int64
	for _, broker := range sortedKeys(counts) {
		data = append(binary.AppendVarint(data, int64(len(broker))), broker...)
		data = binary.AppendVarint(data, int64(counts[broker]))
		for id := range counts[broker] {
			offset, known := c.offsets[queueKey{broker, id}]
			if !known {
				offset = -1
			}
			data, previous = binary.AppendVarint(data, offset-previous), offset
		}
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, cursorChecksum(wireTopic, data)))
}

// cursorChecksum covers the topic, so that a cursor is refused on any other.
func cursorChecksum(wireTopic string, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(wireTopic)), crc32.IEEETable, data)
}

func parseCursor(text, wireTopic string) (cursor, error) {
	if len(text) > maxCursorText {
		return cursor{}, invalid.Fieldf("Cursor", "it has %d bytes, and the limit is %d", len(text), maxCursorText)
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if end := len(data) - crc32.Size; err == nil && end > 0 && binary.BigEndian.Uint32(data[end:]) == cursorChecksum(wireTopic, data[:end]) {
		if c, ok := decodeCursor(data[:end]); ok {
			return c, nil
		}
	}
	return cursor{}, invalid.Fieldf("Cursor", "it is damaged, or belongs to another topic or release; start again from the first page")
}

func decodeCursor(data []byte) (c cursor, ok bool) {
	ok = true
	// next reads a number, adds base, and wants the sum to be within bounds. After a failure it returns low.
	next := func(base, low, high int64) int64 {
		n, size := binary.Varint(data)
		if n += base; !ok || size <= 0 || n < low || n > high {
			ok = false
			return low
		}
		data = data[size:]
		return n
	}
	latest := End.UnixMilli()
	next(0, cursorFormat, cursorFormat)
	c.backward = next(0, 0, 1) == 1
	c.from = next(0, 0, latest)
	c.to = latest - next(0, 0, latest)
	c.began = next(c.from, 0, latest)
	c.reached = next(c.began, 0, latest)

	c.offsets = map[queueKey]int64{}
	var offset int64
	for ok && len(data) > 0 {
		size := next(0, 0, math.MaxInt32)
		if size > int64(len(data)) {
			return c, false
		}
		broker := string(data[:size])
		data = data[size:]
		for id := range int(next(0, 1, int64(len(data)))) {
			if offset = next(offset, -1, math.MaxInt64); offset >= 0 {
				c.offsets[queueKey{broker, id}] = offset
			}
		}
	}
	return c, ok
}
