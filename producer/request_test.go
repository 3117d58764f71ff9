package producer

import "testing"

func TestReplyHostsAreReadAsJavaWritesThem(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1:10911":           "10.0.0.1:10911",
		"broker-a/10.0.0.1:10911":  "10.0.0.1:10911",
		"0:0:0:0:0:0:0:1:10911":    "[::1]:10911",
		"/[0:0:0:0:0:0:0:1]:10911": "[::1]:10911",
	} {
		if got := parseHost(text).String(); got != want {
			t.Errorf("%q is read as %s, want %s", text, got, want)
		}
	}
}
