package broker

import (
	"fmt"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// permissionKey is the setting that closes a whole broker to sends or to consumers.
const permissionKey = "brokerPermission"

func (c *Config) permission() int {
	if c.brokerPermission == nil {
		return permReadWrite
	}
	return *c.brokerPermission
}

func permissionSetting(c *Config) setting {
	return setting{
		parse: func(text string) error {
			permission, err := strconv.Atoi(text)
			if err != nil || permission < 0 || permission > permAll {
				return fmt.Errorf("%q is not a number from 0 to %d", text, permAll)
			}
			c.brokerPermission = &permission
			return nil
		},
		format: func() string { return strconv.Itoa(c.permission()) },
	}
}

// routedPermission is what a broker tells the name servers about a topic. When
// it is closed in some way, 4.9.7 gives its own permission in place of the topic's.
func (b *server) routedPermission(topic remote.TopicConfig) int {
	own := b.config.permission()
	if own&permReadWrite == permReadWrite {
		return topic.Perm
	}
	return byVersion(b.config.Version, topic.Perm&own, own)
}

// closedTo returns the refusal of an action that needs a bit which the broker's permission lacks, or nil.
func (b *server) closedTo(bit int, action string) reply {
	if b.config.permission()&bit != 0 {
		return nil
	}
	return fail(remote.NoPermission, "the broker[%s] %s message is forbidden", b.addr.Addr(), action)
}
