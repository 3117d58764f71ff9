package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// jsonBodies are orders of exactly size bytes, with fixed field names and random values. Every run has the same ones.
func jsonBodies(size int) []string {
	const note, end = `],"note":"`, `"}`
	room := size - len(note) - len(end)
	random := rand.New(rand.NewPCG(1, 1))
	bodies := make([]string, load.DistinctBodies)
	for i := range bodies {
		body := fmt.Sprintf(`{"order":"%016x","items":[`, random.Uint64())
		for comma := ""; ; comma = "," {
			item := fmt.Sprintf(`%s{"sku":"SKU-%08d","quantity":%d,"price":%.2f,"currency":"EUR","warehouse":"north-%d","inStock":%t}`,
				comma, random.IntN(1e8), 1+random.IntN(9), random.Float64()*500, random.IntN(20), random.IntN(10) > 0)
			if len(body)+len(item) > room {
				break
			}
			body += item
		}
		bodies[i] = body + note + strings.Repeat(".", room-len(body)) + end
	}
	return bodies
}
