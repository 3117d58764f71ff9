package slab_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/slab"
)

func TestStringsOutliveTheirSourceAndTheirNeighbours(t *testing.T) {
	for _, texts := range []*slab.Text{nil, new(slab.Text)} {
		var made []string
		for size := range 1200 {
			source := bytes.Repeat([]byte{byte(size % 100)}, size)
			made = append(made, texts.String(source))
			clear(source)
		}
		for size, text := range made {
			if text != strings.Repeat(string(rune(size%100)), size) {
				t.Fatalf("the string of %d bytes is %.20q", size, text)
			}
		}
	}
}
