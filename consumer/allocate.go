package consumer

import (
	"crypto/md5"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/allocate"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Allocation is what one member knows when it works out its share of one topic.
//
// The id of one of our members is its ClientID, a "#", and a part that is new at each start.
type Allocation struct {
	Member    string           // this member's client id
	Members   []string         // of those that share the topic, sorted as Java sorts them
	Queues    []rocketmq.Queue // sorted
	Namespace string
}

// Strategy returns the queues that a.Member consumes. Members do not confer, so
// it must give every queue to one member from a alone. Those here agree with
// Java's, and can share a group with them.
type Strategy func(a Allocation) []rocketmq.Queue

// Average gives each member a run of queues: 8 over 3 are 0-2, 3-5 and 6-7.
func Average(a Allocation) []rocketmq.Queue {
	return allocate.Average(a.Queues, slices.Index(a.Members, a.Member), len(a.Members))
}

// AverageByCircle deals the queues out like cards.
func AverageByCircle(a Allocation) []rocketmq.Queue {
	return allocate.ByCircle(a.Queues, slices.Index(a.Members, a.Member), len(a.Members))
}

// ConsistentHash moves few queues when a member comes or goes, but shares them
// less evenly. Each member has virtualNodes points on the ring; 0 means Java's 10.
func ConsistentHash(virtualNodes int) Strategy {
	if virtualNodes <= 0 {
		virtualNodes = 10
	}
	hash := func(key string) uint32 {
		sum := md5.Sum([]byte(key))
		return binary.BigEndian.Uint32(sum[:])
	}
	return func(a Allocation) []rocketmq.Queue {
		if !slices.Contains(a.Members, a.Member) {
			return nil
		}
		ring := map[uint32]string{}
		for _, member := range a.Members {
			for k := range virtualNodes {
				ring[hash(member+"-"+strconv.Itoa(k))] = member
			}
		}
		points := slices.Sorted(maps.Keys(ring))
		return keep(a.Queues, func(q rocketmq.Queue) bool {
			q.Topic = names.Namespace(a.Namespace).Wrap(q.Topic)
			i, _ := slices.BinarySearch(points, hash(remote.MessageQueue(q).JavaString()))
			return ring[points[i%len(points)]] == a.Member
		})
	}
}

// MachineRoom shares out only the queues of brokers named "<room>@<name>" in one of the rooms.
func MachineRoom(rooms ...string) Strategy {
	rooms = slices.Clone(rooms)
	return func(a Allocation) []rocketmq.Queue {
		i := slices.Index(a.Members, a.Member)
		if i < 0 {
			return nil
		}
		queues := keep(a.Queues, func(q rocketmq.Queue) bool {
			room, name, _ := strings.Cut(q.Broker, "@")
			return name != "" && !strings.Contains(name, "@") && slices.Contains(rooms, room)
		})
		each := len(queues) / len(a.Members)
		share := slices.Clone(queues[i*each : (i+1)*each])
		if spare := len(a.Members)*each + i; spare < len(queues) {
			share = append(share, queues[spare])
		}
		return share
	}
}

// MachineRoomNearby lets inner share a room's queues among that room's members,
// or among all members if it has none.
func MachineRoomNearby(inner Strategy, roomOfQueue func(rocketmq.Queue) string, roomOfMember func(clientID string) string) Strategy {
	return func(a Allocation) []rocketmq.Queue {
		byRoom := map[string][]rocketmq.Queue{}
		for _, q := range a.Queues {
			room := roomOfQueue(q)
			byRoom[room] = append(byRoom[room], q)
		}
		var share []rocketmq.Queue
		for room, queues := range byRoom {
			local := a
			local.Queues = queues
			if members := keep(a.Members, func(id string) bool { return roomOfMember(id) == room }); len(members) > 0 {
				local.Members = members
			}
			share = append(share, inner(local)...)
		}
		slices.SortFunc(share, rocketmq.Queue.Compare)
		return share
	}
}

// Fixed takes the given queues, whoever else is in the group. Unless it lists
// queues of the group's retry topic, those are shared by [Average].
func Fixed(queues ...rocketmq.Queue) Strategy {
	queues = slices.Clone(queues)
	isRetry := func(q rocketmq.Queue) bool { return names.IsRetry(q.Topic) }
	return func(a Allocation) []rocketmq.Queue {
		if slices.ContainsFunc(a.Queues, isRetry) && !slices.ContainsFunc(queues, isRetry) {
			return Average(a)
		}
		return keep(a.Queues, func(q rocketmq.Queue) bool { return slices.Contains(queues, q) })
	}
}

// keep returns a new slice of the items that are wanted.
func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}
