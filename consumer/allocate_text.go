package consumer

import (
	"reflect"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/enum"
)

// namedStrategies are those that need no argument. Functions cannot be compared, so a choice is an index.
var namedStrategies = [...]Strategy{nil, Average, AverageByCircle, defaultConsistentHash}

var strategyNames = enum.NewSet("AllocateStrategy",
	enum.Of(1, "Average", "AVG", "Averagely", "AllocateMessageQueueAveragely", "AllocateByAveragely"),
	enum.Of(2, "AverageByCircle", "AVG_BY_CIRCLE", "AveragelyByCircle", "AllocateMessageQueueAveragelyByCircle", "AllocateByAveragelyCircle"),
	enum.Of(3, "ConsistentHash", "AllocateMessageQueueConsistentHash", "AllocateByConsistentHash"),
)

func defaultConsistentHash(a Allocation) []rocketmq.Queue { return ConsistentHash(0)(a) }

// String returns the name that UnmarshalText takes: "" for nil, and "custom",
// which it refuses, for a strategy that was made by a call or by the application.
func (s Strategy) String() string {
	if s == nil {
		return ""
	}
	for i, named := range namedStrategies {
		if reflect.ValueOf(named).Pointer() == reflect.ValueOf(s).Pointer() {
			return enum.Name(strategyNames, i)
		}
	}
	return "custom"
}

// MarshalText returns what String does.
func (s Strategy) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes Average, AverageByCircle or ConsistentHash, which has
// Java's 10 virtual nodes, or Java's name for one of them, in any letter case.
func (s *Strategy) UnmarshalText(text []byte) error {
	var i int
	if err := strategyNames.Parse(&i, text); err != nil {
		return err
	}
	*s = namedStrategies[i]
	return nil
}
