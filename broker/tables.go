package broker

import (
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// maxTablePage is splitMetadataSize.
const maxTablePage = 2000

func (cs *configService) allTopics(c *call) reply {
	b := cs.server
	page, fields := tablePage(b, c, remote.TopicPaging(), b.topics)
	response := okBody(remote.TopicConfigs{Topics: page, Version: b.version})
	response.Fields = fields
	return response
}

func (cs *configService) allGroups(c *call) reply {
	b := cs.server
	page, fields := tablePage(b, c, remote.GroupPaging(), b.groups)
	response := okBody(remote.GroupConfigs{Groups: page, Version: b.version})
	response.Fields = fields
	return response
}

// tablePage returns the part of a table that a request asks for, and the fields of the reply. 4.9.7 always gives all of it.
func tablePage[Config any](b *server, c *call, paging remote.TablePaging, table map[string]Config) (map[string]Config, remote.Fields) {
	if !b.v5() {
		return table, remote.Fields{}
	}
	fields := remote.Fields{}.With(paging.Total, strconv.Itoa(len(table)))
	first, err := strconv.Atoi(c.Fields.Get(paging.First))
	if err != nil {
		return table, fields
	}
	var version remote.DataVersion
	if remote.Unmarshal([]byte(c.Fields.Get(paging.Version)), &version) != nil || version != b.version {
		first = 0
	}
	size, err := strconv.Atoi(c.Fields.Get(paging.Max))
	if err != nil || size > maxTablePage {
		size = maxTablePage
	}
	page := map[string]Config{}
	for _, name := range sortedKeys(table)[min(max(first, 0), len(table)):] {
		if len(page) < size {
			page[name] = table[name]
		}
	}
	return page, fields
}
