// Package otel tests package otelrocketmq with the OpenTelemetry SDK, which stays out of our users' go.mod.
package otel
