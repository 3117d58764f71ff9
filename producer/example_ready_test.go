package producer_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/rocketmqgo/rocketmq-go/producer"
)

func ExampleProducer_Ready() {
	cc, stop := clusterWithOrders()
	defer stop()
	p, err := producer.New(producer.Config{ClientConfig: cc})
	check(err)
	defer p.Shutdown(context.Background())

	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := p.Ready(r.Context(), "orders"); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})

	probe := httptest.NewRecorder()
	mux.ServeHTTP(probe, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/readyz", nil))
	fmt.Println(probe.Code)
	// Output: 200
}
