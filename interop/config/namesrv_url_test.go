package config_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const secretURL = "http://app:" + secret + "@127.0.0.1/nsaddr?token=" + secret

func TestAPrintedConfigHasEveryFieldButNoSecretOfItsURL(t *testing.T) {
	cc := rocketmq.ClientConfig{NamesrvURL: secretURL}
	for _, config := range []any{
		cc, &cc, producer.Config{ClientConfig: cc}, admin.Config{ClientConfig: cc}, msgtrace.Config{ClientConfig: cc},
		consumer.PushConfig{ClientConfig: cc}, consumer.PullConfig{ClientConfig: cc}, consumer.SimpleConfig{ClientConfig: cc},
	} {
		var text, json strings.Builder
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "config", config)
		slog.New(slog.NewJSONHandler(&json, nil)).Info("", "config", config)
		for _, shown := range []string{
			fmt.Sprint(config), fmt.Sprintf("%+v", config), fmt.Sprintf("%#v", config), fmt.Sprint(struct{ Inner any }{config}), text.String(), json.String(),
		} {
			if strings.Contains(shown, secret) || !strings.Contains(shown, "127.0.0.1/nsaddr") {
				t.Errorf("%T is shown as %s", config, shown)
			}
			for _, field := range reflect.VisibleFields(reflect.Indirect(reflect.ValueOf(config)).Type()) {
				if !field.Anonymous && field.Tag == "" && !strings.Contains(shown, field.Name) {
					t.Errorf("%T is shown without %s: %s", config, field.Name, shown)
				}
			}
		}
	}
}

func TestNoErrorHasASecretOfTheURL(t *testing.T) {
	refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }
	client := must(admin.New(admin.Config{ClientConfig: rocketmq.ClientConfig{NamesrvURL: secretURL, Dial: refuse}}))(t)
	defer client.Close()
	_, unreachable := client.TopicNames(t.Context())
	_, misplaced := admin.New(admin.Config{ClientConfig: rocketmq.ClientConfig{NamesrvAddr: secretURL}})
	for _, err := range []error{unreachable, misplaced} {
		if text := fmt.Sprint(err); strings.Contains(text, secret) || !strings.Contains(text, "127.0.0.1/nsaddr") {
			t.Errorf("the error is %s", text)
		}
	}
}
