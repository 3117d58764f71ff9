package console

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// A browser tells its time zone only to a script. This one runs in a hidden frame
// that holds nothing else, so the pages themselves can still forbid all scripts.
const (
	zoneCookie = "rocketmq-zone"
	zoneScript = `document.cookie = "` + zoneCookie + `=" + Intl.DateTimeFormat().resolvedOptions().timeZone + "; SameSite=Strict"`
)

func askForZone(w http.ResponseWriter, _ *http.Request) {
	hash := sha256.Sum256([]byte(zoneScript))
	policy := fmt.Sprintf("default-src 'none'; script-src 'sha256-%s'; frame-ancestors 'self'", base64.StdEncoding.EncodeToString(hash[:]))
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = fmt.Fprintf(w, "<!doctype html><script>%s</script>", zoneScript) // the browser has gone
}

// zoneOf returns the browser's zone, or the console's own until the browser has told it.
func zoneOf(r *http.Request) (zone *time.Location, told bool) {
	if cookie, err := r.Cookie(zoneCookie); err == nil {
		if zone, err := human.ParseZone(cookie.Value); err == nil {
			return zone, true
		}
	}
	return time.Local, false
}
