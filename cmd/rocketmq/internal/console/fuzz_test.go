package console

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// FuzzPages holds that over a healthy cluster every query gets a page or is
// named as the user's mistake, and that its text stays text. On the first page
// the query is what a broker reports as each of its figures.
func FuzzPages(f *testing.F) {
	const markup = "<i>"
	seeds := []struct{ path, query string }{
		{"/", "NaN"},
		{"/", "9e18"},
		{"/topics/show", "name=orders"},
		{"/groups/show", "name=billing&moved=2&created=" + markup},
		{"/groups/reset", "group=billing&topic=orders&to=2d+ago"},
		{"/messages", "topic=orders&from=first&to=2100-01-31 08:00&cursor=AQ"},
		{"/messages", "topic=orders&q=k&from=1700000000000"},
		{"/messages", "q=" + markup},
		{"/messages/show", "topic=orders&id=7F00000100002A9F0000000000000000"},
		{"/dead-letters", "group=billing&resent=1&from=2026-01-31T08:00:00Z"},
		{"/dead-letters/resend", "group=billing&id=letter"},
		{"/dead-letters/resend-all", "group=billing&from=2h"},
		{"/topics", "q=ORD&sort=messages&reverse=1&page=9"},
		{"/groups", "q=" + markup + "&sort=lag"},
		{"/messages", "q=k&end=9"},
		{"/messages/timeline", "q=" + markup},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), seed.query)
	}

	cluster := brokertest.Start(f, broker.Config{InMemory: true})
	for _, topic := range []string{"orders", admin.DeadLetterTopic("billing")} {
		cluster.SeedMessages(&rocketmq.Message{Topic: topic, ID: "letter", Keys: []string{"k", markup}, Body: []byte(markup)})
	}
	var figure atomic.Value
	cluster.Inject(func(context.Context, *broker.Request, broker.Handler) (*remote.Command, error) {
		info := remote.RuntimeInfo{Table: map[string]string{}}
		for _, key := range []string{"brokerVersionDesc", "bootTimestamp", "earliestMessageTimeStamp", "msgPutTotalTodayNow", "commitLogDiskRatio"} {
			info.Table[key] = figure.Load().(string)
		}
		return &remote.Command{Body: remote.Marshal(info)}, nil
	}, broker.When{Codes: []int{remote.GetBrokerRuntimeInfo}})
	config := admin.Config{ClientConfig: cluster.ClientConfig()}
	config.Logger = slog.New(slog.DiscardHandler)
	client, err := admin.New(config)
	if err != nil {
		f.Fatal(err)
	}
	defer client.Close()
	if _, err := client.CreateGroup(f.Context(), "billing"); err != nil {
		f.Fatal(err)
	}
	routes := (&Console{admin: client}).routes()

	f.Fuzz(func(t *testing.T, which uint8, query string) {
		figure.Store(query)
		path, page := seeds[int(which)%len(seeds)].path, httptest.NewRecorder()
		routes.ServeHTTP(page, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path, RawQuery: query}})
		if page.Code >= http.StatusInternalServerError || strings.Contains(page.Body.String(), markup) {
			t.Fatalf("%s?%q: status %d\n%s", path, query, page.Code, page.Body)
		}
		if path == "/" {
			brokers, _ := client.Brokers(t.Context())
			node := brokers[0].Nodes[0]
			if _, err := json.Marshal(node); err != nil || node.StoredSinceStart < 0 || node.DiskUsed < 0 || node.DiskUsed > 1 {
				t.Fatalf("%q gives %+v, %v", query, node, err)
			}
		}
	})
}
