package admin

import (
	"context"
	"maps"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	tablePageSize = 2000 // as much as a broker gives by default
	tableAttempts = 3
)

// table says how to read a broker's topics or groups. Reply is the body of its answer, and Config an entry.
type table[Reply, Config any] struct {
	code   int
	paging remote.TablePaging
	open   func(Reply) (map[string]Config, remote.DataVersion)
}

func (a *brokerClient) topicConfigs(ctx context.Context, n node) (map[string]remote.TopicConfig, error) {
	open := func(r remote.TopicConfigs) (map[string]remote.TopicConfig, remote.DataVersion) {
		return r.Topics, r.Version
	}
	return table[remote.TopicConfigs, remote.TopicConfig]{remote.GetAllTopicConfig, remote.TopicPaging(), open}.read(ctx, a, n)
}

// groupConfigs reads the whole table, because asking for one group would create it.
func (a *brokerClient) groupConfigs(ctx context.Context, n node) (map[string]remote.GroupConfig, error) {
	open := func(r remote.GroupConfigs) (map[string]remote.GroupConfig, remote.DataVersion) {
		return r.Groups, r.Version
	}
	return table[remote.GroupConfigs, remote.GroupConfig]{remote.GetAllGroupConfig, remote.GroupPaging(), open}.read(ctx, a, n)
}

// read asks for pages, so that each has the whole RequestTimeout. A table that keeps changing under them is read in one piece.
func (t table[Reply, Config]) read(ctx context.Context, a *brokerClient, n node) (map[string]Config, error) {
	for range tableAttempts {
		if entries, complete, err := t.readPages(ctx, a, n); complete || err != nil {
			return entries, err
		}
	}
	var reply Reply
	err := a.ask(ctx, n, t.code, nil, &reply)
	entries, _ := t.open(reply)
	return entries, err
}

// readPages gives up if the table changes, as the broker then starts again from its first entry.
func (t table[Reply, Config]) readPages(ctx context.Context, a *brokerClient, n node) (entries map[string]Config, complete bool, err error) {
	entries = map[string]Config{}
	var version remote.DataVersion
	for {
		fields := remote.Fields{}.With(t.paging.First, strconv.Itoa(len(entries))).With(t.paging.Max, strconv.Itoa(tablePageSize))
		if len(entries) > 0 {
			fields = fields.With(t.paging.Version, string(remote.Marshal(version)))
		}
		var reply Reply
		response, err := a.session.Call(ctx, n.addr, remote.Command{Code: t.code, Fields: fields}, &reply)
		if err != nil {
			return nil, false, err
		}
		page, current := t.open(reply)
		total, _ := strconv.Atoi(response.Fields.Get(t.paging.Total)) // releases that do not page give none
		if len(page) >= total {
			return page, true, nil
		}
		before := len(entries)
		if maps.Copy(entries, page); before > 0 && current != version || len(entries) == before {
			return nil, false, nil
		}
		if version = current; len(entries) >= total {
			return entries, len(entries) == total, nil
		}
	}
}
