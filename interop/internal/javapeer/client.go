package javapeer

import (
	"cmp"
	"strconv"
	"sync"
	"testing"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Message is a message as the Java client shows it to an application.
type Message struct {
	Topic      string
	Body       []byte
	Tag        string
	Keys       []string
	Properties map[string]string // the system's too
	Flag       int32

	ID             string
	OffsetMsgID    string
	Queue          rocketmq.Queue
	QueueOffset    int64
	ReconsumeTimes int
	SysFlag        int32
	BornTimestamp  int64
	StoreTimestamp int64
}

// settings is what the Java side needs to make a client. Only one of the two configs is set.
type settings struct {
	NamesrvAddr, Namespace, NamespaceV2, InstanceName, AccessKey, SecretKey string

	*ProducerConfig
	*ConsumerConfig
	Group             string
	Trace, CloudTrace bool
}

// client is a producer or consumer in the JVM.
type client struct {
	t      testing.TB
	jvm    *jvm
	number int64
	closed sync.Once
}

func sharedJVM(t testing.TB) *jvm {
	t.Helper()
	j, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// open starts a client that the test's end will close. Of cc it uses NamesrvAddr, Namespace,
// NamespaceV2, Credentials and ClientID, from which Java makes the id "127.0.0.1@<ClientID>".
func open(t testing.TB, kind string, cc rocketmq.ClientConfig, s settings, f callback) *client {
	t.Helper()
	if cc.NamesrvAddr == "" || cc.TLS != nil {
		t.Fatal("the Java peer needs a NamesrvAddr and plain TCP") // without the address it would ask a stranger's host
	}
	c := &client{t: t, jvm: sharedJVM(t)}
	c.number = c.jvm.serials.Add(1)
	s.NamesrvAddr, s.Namespace, s.NamespaceV2 = cc.NamesrvAddr, cc.Namespace, cc.NamespaceV2
	s.InstanceName = cmp.Or(cc.ClientID, "java-"+strconv.FormatInt(c.number, 10))
	if cc.Credentials != nil {
		keys, err := cc.Credentials.Credentials(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		s.AccessKey, s.SecretKey = keys.AccessKey, keys.SecretKey
	}
	c.jvm.callbacks.Store(c.number, f)
	c.must(kind, s, nil)
	t.Cleanup(func() {
		c.Close()
		if t.Failed() {
			t.Logf("the Java clients' last warnings:\n%s", c.jvm.log())
		}
	})
	return c
}

// Close shuts the client down. The end of the test does that too.
func (c *client) Close() {
	c.t.Helper()
	c.closed.Do(func() {
		defer c.jvm.callbacks.Delete(c.number)
		if err := c.call("close", nil, nil); err != nil {
			c.t.Error(err)
		}
	})
}

func (c *client) call(op string, argument, result any) error {
	return c.jvm.call(c.number, op, argument, result)
}

func (c *client) must(op string, argument, result any) {
	c.t.Helper()
	if err := c.call(op, argument, result); err != nil {
		c.t.Fatal(err)
	}
}

// SetProperty sets a system property until the end of the test. All clients see it, so the test must not be parallel.
func SetProperty(t testing.TB, name, value string) {
	t.Helper()
	c := &client{t: t, jvm: sharedJVM(t)}
	c.must("property", []string{name, value}, nil)
	t.Cleanup(func() { c.must("property", []string{name, ""}, nil) })
}

// NamespaceOf returns the namespace that Java takes from a name server's address. It dials nothing.
func NamespaceOf(t testing.TB, namesrvAddr string) (namespace string) {
	t.Helper()
	(&client{t: t, jvm: sharedJVM(t)}).must("namespace", namesrvAddr, &namespace)
	return namespace
}
