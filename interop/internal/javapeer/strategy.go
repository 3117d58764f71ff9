package javapeer

import (
	"testing"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Strategy is one of Java's ways to share queues among members. The zero value is Java's default.
type Strategy struct {
	// Name is AVG, AVG_BY_CIRCLE, CONSISTENT_HASH, MACHINE_ROOM or CONFIG.
	Name string
	// VirtualNodes is for CONSISTENT_HASH; 0 means Java's default.
	VirtualNodes int
	// Rooms is for MACHINE_ROOM.
	Rooms []string
	// Queues is for CONFIG.
	Queues []rocketmq.Queue
	// Nearby, if set, wraps the strategy in MACHINE_ROOM_NEARBY.
	// It maps each broker name and each member id to its room.
	Nearby map[string]string
}

// Allocate returns the share that each member would compute for itself, sorted.
func Allocate(t testing.TB, strategy Strategy, queues []rocketmq.Queue, members []string) (shares map[string][]rocketmq.Queue) {
	t.Helper()
	question := map[string]any{"Strategy": strategy, "Queues": queues, "Members": members}
	if err := sharedJVM(t).call(0, "allocate", question, &shares); err != nil {
		t.Fatal(err)
	}
	return shares
}
