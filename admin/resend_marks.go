package admin

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// blockSize is how many neighbouring dead letters share their marks. A broker keeps the
	// ledger in one file that it rewrites every few seconds, so it must not have an entry for each letter.
	blockSize = 16

	// A queue's offsets go round so many keys, which bounds the ledger.
	keysPerQueue = 1 << 21
	markedQueues = resendKeys / keysPerQueue

	markVersion = 1
	laps        = 8
)

// mark says that some letters of a block were resent at one time. It is stored as one positive
// number. From the top: 2 bits of version, 3 of lap, 42 of milliseconds and 16 of letters.
type mark struct {
	lap     int64 // how often the offsets had gone round the keys
	millis  int64
	letters uint16 // a bit for each
}

func (m mark) encode() int64 {
	return markVersion<<61 | m.lap<<58 | m.millis<<16 | int64(m.letters)
}

func decodeMark(value int64) (mark, error) {
	if version := value >> 61; version != markVersion {
		return mark{}, fmt.Errorf("rocketmq: the record of resends has the version %d, and this client knows %d: %w", version, markVersion, errors.ErrUnsupported)
	}
	return mark{lap: value >> 58 % laps, millis: value >> 16 % (1 << 42), letters: uint16(value)}, nil
}

// blockID names blockSize neighbouring places in a group's dead letters.
type blockID struct {
	group, broker string
	queueID       int
	first         int64 // offset
}

func blockOf(m *Message) blockID {
	group, _ := DeadLetterGroup(m.Queue.Topic)
	return blockID{group, m.Queue.Broker, m.Queue.ID, m.QueueOffset - m.QueueOffset%blockSize}
}

// key returns the ledger's key for one of the block's blockSize slots.
func (id blockID) key(slot int) int {
	return resendKeys + id.queueID*keysPerQueue + int(id.first%keysPerQueue) + slot
}

func (id blockID) lap() int64 { return id.first / keysPerQueue % laps }

func (id blockID) bit(m *Message) uint16 { return 1 << (m.QueueOffset - id.first) }

// blockMarks is what the ledger has about a block. The slots are filled from the first, one for each resend.
type blockMarks struct {
	blockID
	slots []mark
}

func readMarks(ctx context.Context, l ledger, id blockID) (blockMarks, error) {
	b := blockMarks{blockID: id}
	if id.queueID >= markedQueues {
		return b, fmt.Errorf("rocketmq: resends are recorded for the first %d queues of a dead-letter topic: %w", markedQueues, errors.ErrUnsupported)
	}
	for slot := range blockSize {
		value, err := l.read(ctx, id.key(slot))
		if err != nil || value == 0 {
			return b, err
		}
		m, err := decodeMark(value)
		if err != nil {
			return b, err
		}
		if m.lap != id.lap() { // it is about other letters, so the slot is free
			m = mark{}
		}
		b.slots = append(b.slots, m)
	}
	return b, nil
}

// resent returns when a letter was last resent, or the zero time. A mark that is older than the
// letter is about another that had its offset, before the topic was deleted or the broker lost power.
func (b blockMarks) resent(letter *Message) (at time.Time) {
	for _, m := range b.slots {
		if t := time.UnixMilli(m.millis); m.letters&b.bit(letter) != 0 && !t.Before(letter.StoreTime) && t.After(at) {
			at = t
		}
	}
	return at
}

// add returns the mark for letters that were resent just now, and the slot to store it in.
// The mark is later than the block's others, so a repeat of the same request can see that it is one.
func (b blockMarks) add(letters []*Message, now time.Time) (slot int, added mark) {
	added = mark{lap: b.lap(), millis: now.UnixMilli()}
	for _, letter := range letters {
		added.letters |= b.bit(letter)
		added.millis = max(added.millis, letter.StoreTime.UnixMilli())
	}
	for _, m := range b.slots {
		added.millis = max(added.millis, m.millis+1)
	}
	// A slot is free once later marks have all its letters. Each of the others is
	// the last for some letter that is not among these, so there are under blockSize of them.
	for slot, m := range b.slots {
		later := added.letters
		for _, other := range b.slots {
			if other.millis > m.millis {
				later |= other.letters
			}
		}
		if m.letters&^later == 0 {
			return slot, added
		}
	}
	return len(b.slots), added
}

// groupBy returns the items that have the same key, in the order in which the keys first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}
