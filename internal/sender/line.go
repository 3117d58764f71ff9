package sender

// line is a list of messages that allocates nothing. A message is in one line at most.
type line struct {
	first, last *message
	count       int // with their riders
	bytes       int
}

func (l *line) pushBack(m *message) { l.insertBefore(nil, m) }

// insertBefore puts m ahead of next, or at the end if next is nil.
func (l *line) insertBefore(next, m *message) {
	l.count, l.bytes = l.count+m.count(), l.bytes+len(m.data)
	m.next = next
	if next == nil {
		m.prev, l.last = l.last, m
	} else {
		m.prev, next.prev = next.prev, m
	}
	if m.prev == nil {
		l.first = m
	} else {
		m.prev.next = m
	}
}

func (l *line) remove(m *message) {
	l.count, l.bytes = l.count-m.count(), l.bytes-len(m.data)
	if m.prev == nil {
		l.first = m.next
	} else {
		m.prev.next = m.next
	}
	if m.next == nil {
		l.last = m.prev
	} else {
		m.next.prev = m.prev
	}
	m.prev, m.next = nil, nil
}

func (l *line) takeAll() line {
	all := *l
	*l = line{}
	return all
}

// all yields each message. The loop may remove the message that it was given.
func (l *line) all(yield func(*message) bool) {
	for m := l.first; m != nil; {
		next := m.next
		if !yield(m) {
			return
		}
		m = next
	}
}
