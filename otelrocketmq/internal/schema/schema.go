// Package schema says which version of the semantic conventions the telemetry follows.
package schema

import "go.opentelemetry.io/otel/attribute"

// URL names that version.
const URL = "https://opentelemetry.io/schemas/1.45.0"

// System returns the attribute that every span and metric has.
func System() attribute.KeyValue { return attribute.String("messaging.system.name", "rocketmq") }
