// Package javahash computes Java's String.hashCode, on which RocketMQ builds
// tag filters and the choice of a queue by key.
package javahash

import "unicode/utf16"

// String hashes the UTF-16 code units of s.
func String(s string) int32 {
	var h int32
	for _, r := range s {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			h, r = 31*h+high, low
		}
		h = 31*h + r
	}
	return h
}
