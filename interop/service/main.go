// Service is a whole service to copy: it reads orders and sends invoices. It has a
// config file with overrides from the environment, typed payloads, metrics for
// Prometheus, a readiness probe, and a clean stop on SIGTERM. From the repository's top:
//
//	go run ./cmd/rocketmq dev &
//	go -C interop/service run . &
//	go run ./cmd/rocketmq send -n localhost:9876 orders '{"id": "o-1", "customer": "c-7", "cents": 1000}'
//	curl localhost:8080/readyz localhost:8080/metrics
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/rocketmqgo/rocketmq-go/otelrocketmq"
)

func main() {
	path := flag.String("config", "config.yaml", "the config `file`")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(*path); err != nil {
		slog.Error("failed", "error", err)
		os.Exit(1)
	}
}

func run(path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	config, err := loadConfig(path)
	if err != nil {
		return err
	}
	exporter, err := prometheus.New()
	if err != nil {
		return err
	}
	hooks, err := otelrocketmq.Hooks(otelrocketmq.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	if err != nil {
		return err
	}
	config.RocketMQ.Hooks = append(config.RocketMQ.Hooks, hooks)
	config.RocketMQ.Logger = slog.Default()
	billing, err := NewBilling(config)
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes(billing), ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()      // only after the drain, so that it can be watched
	go server.Serve(listener) //nolint:errcheck // it ends with Close

	slog.Info("started", "listen", listener.Addr().String(), "config", config) // shows no secret
	return billing.Run(ctx)
}

func routes(billing *Billing) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := billing.Ready(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}
