// Package officialgo tests the embedded broker and our clients against the official Go client.
// That client leaves goroutines behind and keeps global state, so it has a test binary to itself.
// It also has data races of its own, so these tests are left out under the race detector.
package officialgo
