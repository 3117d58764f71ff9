package consumer

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/offsetfile"
)

// openOffsetFile finds a broadcasting member's file.
func (e *engine) openOffsetFile(ctx context.Context, subs subscriptions) (*offsetfile.File, error) {
	nameServers, err := e.session.NameServers(ctx)
	if err != nil {
		return nil, err
	}
	owner := offsetfile.Owner{Group: e.namespace.Wrap(e.group), Cluster: slices.Clone(nameServers)}
	for _, topic := range subs.topics() {
		if r := e.session.CachedRoute(topic); r != nil {
			for _, broker := range r.Brokers {
				owner.Cluster = slices.AppendSeq(owner.Cluster, maps.Values(broker.Addrs))
			}
		}
	}
	if e.offsetFile != "" {
		return offsetfile.Open(e.offsetFile, owner)
	}

	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("rocketmq: set OffsetFile, as there is no home directory for broadcast offsets: %w", err)
	}
	name := "member"
	if id := strings.TrimSpace(e.client.ClientID); id != "" {
		name = "id-" + url.QueryEscape(id)
	}
	return offsetfile.OpenFree(filepath.Join(home, ".rocketmq_offsets", "go", url.QueryEscape(owner.Group)), name, owner)
}
