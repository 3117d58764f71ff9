package namesrv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/redact"
)

// PollInterval is how often a URL is asked again.
const PollInterval = 2 * time.Minute

const maxListSize = 64 << 10

// Fetch asks an nsaddr endpoint for its list. An empty list is an error, so that the caller keeps its last.
func Fetch(ctx context.Context, endpoint string, dial func(ctx context.Context, network, addr string) (net.Conn, error)) ([]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint, nil)
	if err != nil {
		return nil, withoutSecrets(err)
	}
	client := http.Client{Transport: &http.Transport{
		// The transport detaches a dial from its request, and it would outlive Shutdown.
		DialContext:       func(_ context.Context, network, addr string) (net.Conn, error) { return dial(ctx, network, addr) },
		DisableKeepAlives: true,
	}}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("rocketmq: fetching the name server list: %w", withoutSecrets(err))
	}
	defer func() { _ = response.Body.Close() }()
	addrs, err := readList(response)
	if err != nil {
		return nil, fmt.Errorf("rocketmq: the name server list at %s: %w", redact.URL(endpoint), err)
	}
	return addrs, nil
}

// withoutSecrets masks the URL in an error of net/http, which hides a password but not a token in the query.
func withoutSecrets(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = redact.URL(failed.URL)
	}
	return err
}

func readList(response *http.Response) ([]string, error) {
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxListSize+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxListSize {
		return nil, fmt.Errorf("it is longer than %d bytes", maxListSize)
	}
	addrs, err := ParseList(string(body))
	if err == nil && len(addrs) == 0 {
		err = errors.New("it is empty")
	}
	return addrs, err
}
