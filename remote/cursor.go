package remote

import "net/netip"

// cursor reads big-endian values. Past the end it gives zeros and sets short.
type cursor struct {
	data  []byte
	at    int
	short bool
}

func (c *cursor) rest() []byte { return c.data[c.at:] }

func (c *cursor) take(n int) []byte {
	if uint(n) > uint(len(c.data)-c.at) {
		c.at, c.short = len(c.data), true
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at : c.at]
}

func (c *cursor) int32() int32 {
	if b := c.take(4); b != nil {
		return int32(be.Uint32(b))
	}
	return 0
}

func (c *cursor) int64() int64 {
	if b := c.take(8); b != nil {
		return int64(be.Uint64(b))
	}
	return 0
}

func (c *cursor) host(v6 bool) netip.AddrPort {
	size := 4
	if v6 {
		size = 16
	}
	ip, _ := netip.AddrFromSlice(c.take(size))
	return netip.AddrPortFrom(ip, uint16(c.int32()))
}
