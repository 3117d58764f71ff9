package remote_test

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestHeaderStructsSurviveTheirFields(t *testing.T) {
	type everyKind struct {
		Int      int               `remote:"int"`
		Int32    int32             `remote:"int32"`
		Int64    int64             `remote:"int64,optional"`
		Bool     bool              `remote:"bool"`
		Text     string            `remote:"text,optional"`
		Named    remote.Properties `remote:"named,optional"`
		MaybeInt *int              `remote:"maybeInt"`
		Maybe    *bool             `remote:"maybe"`
	}
	rapid.Check(t, func(t *rapid.T) {
		sent, got := rapid.Make[everyKind]().Draw(t, "sent"), rapid.Make[everyKind]().Draw(t, "overwritten")
		noError(t, remote.FieldsOf(sent).Decode(&got))
		equal(t, got, sent)
	})
}

func TestEmptyAndUnsetFieldsAreNotSent(t *testing.T) {
	fields := remote.FieldsOf(&remote.QueryOffsetHeader{Topic: "t", ZeroIfNotFound: new(false)})
	equal(t, maps.Collect(fields.All()), map[string]string{"topic": "t", "queueId": "0", "setZeroIfNotFound": "false"})
}

func TestWithReplacesAndRemovesAField(t *testing.T) {
	fields := remote.FieldsOf(remote.QueueHeader{Topic: "t", Broker: "b"}).With("topic", "u").With("bname", "")
	equal(t, fields, remote.Fields{}.With("queueId", "0").With("topic", "u"))
}

func TestABadOrMissingFieldIsNamed(t *testing.T) {
	good := remote.FieldsOf(remote.PullHeader{Group: "g", Topic: "t"}).With("unknown", "ignored")
	noError(t, good.Decode(new(remote.PullHeader)))
	for name, value := range map[string]string{"topic": "", "queueId": "seven", "sysFlag": "2147483648", "queueOffset": "1.5"} {
		err := good.With(name, value).Decode(new(remote.PullHeader))
		isError(t, err, remote.ErrMalformed)
		if !strings.Contains(err.Error(), name) {
			t.Errorf("%q does not name %s", err, name)
		}
	}
}
