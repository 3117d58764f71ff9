// Package upperhex spells bytes as RocketMQ's ids do. Package hex has only lower case.
package upperhex

import "encoding/binary"

// Append appends two digits for each byte of src, whose length must be a multiple of four.
func Append(dst, src []byte) []byte {
	const ones = 0x0101010101010101
	for ; len(src) > 0; src = src[4:] {
		// Eight digits at once: give each nibble a byte, and skip those above 9 from ':' to 'A'.
		n := uint64(binary.BigEndian.Uint32(src))
		n = (n | n<<16) & 0x0000FFFF0000FFFF
		n = (n | n<<8) & 0x00FF00FF00FF00FF
		n = (n | n<<4) & (0x0F * ones)
		letters := (n + 6*ones) >> 4 & ones
		dst = binary.BigEndian.AppendUint64(dst, n+'0'*ones+letters*('A'-':'))
	}
	return dst
}
