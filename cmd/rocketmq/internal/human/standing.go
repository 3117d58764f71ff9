package human

import "github.com/rocketmqgo/rocketmq-go/admin"

// Lag is a group's lag, as far as it is known. partial says that a broker's part may be missing, and number writes a figure.
func Lag(g admin.Group, partial bool, number func(int64) string) string {
	if g.Broadcasting {
		return "unknown"
	}
	return Total(g.Lag, partial || g.Uncounted != "", number)
}

// Counted is a figure of a group that includes leases, of which some may be missing.
func Counted(g admin.Group, n int64, number func(int64) string) string {
	return Total(n, g.Uncounted != "", number)
}

// Total is a sum, which is only a lower bound if it is partial.
func Total(n int64, partial bool, number func(int64) string) string {
	switch {
	case !partial:
		return number(n)
	case n == 0:
		return "unknown"
	default:
		return "at least " + number(n)
	}
}

// Queues says how many queues a member reads.
func Queues(g admin.Group, m admin.Member) any {
	if g.Pop {
		return "shared"
	}
	return len(m.Queues)
}

// Offset is "none" for an offset that was never stored.
func Offset(offset int64) any {
	if offset < 0 {
		return "none"
	}
	return offset
}

// Effect says what a reset does to a queue's messages.
func Effect(m admin.Move) string {
	switch {
	case m.From < 0:
		return "sets the start"
	case m.To < m.From:
		return "replays " + Count(m.From-m.To, "message")
	case m.To > m.From:
		return "skips " + Count(m.To-m.From, "message")
	default:
		return "no change"
	}
}

// Access is a placement's permission.
func Access(p admin.Placement) string {
	switch {
	case p.Readable && p.Writable:
		return "read, write"
	case p.Readable:
		return "read"
	case p.Writable:
		return "write"
	default:
		return "none"
	}
}
