// Package console is the web console: pages rendered on the server, with no outside
// asset, served on loopback only. No page that shows a cluster's data may run a script.
package console

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

const (
	pageTimeout = time.Minute
	maxFormSize = 64 << 10

	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed pages static
var files embed.FS

// Console is a console that has its port.
type Console struct {
	URL string

	admin    *admin.Admin
	listener net.Listener
	history  history
	sample   time.Duration
}

// Listen takes a port on loopback. The groups' charts get a point every sample.
func Listen(client *admin.Admin, port uint16, sample time.Duration) (*Console, error) {
	if sample < 10*time.Millisecond {
		return nil, &rocketmq.InvalidError{Field: "--sample", Reason: "it must be 10ms or more"}
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, fmt.Errorf("starting the console: %w", err)
	}
	return &Console{URL: "http://" + listener.Addr().String(), admin: client, listener: listener, sample: sample}, nil
}

// Serve runs until ctx ends.
func (c *Console) Serve(ctx context.Context) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{Handler: guard(c.routes()), ReadTimeout: pageTimeout, BaseContext: func(net.Listener) context.Context { return ctx }}
	tasks.Go(func() { c.history.keepSampling(ctx, c.admin, c.sample) })
	tasks.Go(func() {
		<-ctx.Done()
		_ = server.Close()
	})
	if err := server.Serve(c.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (c *Console) routes() http.Handler {
	var (
		topics   = topicPages{c.admin}
		groups   = groupPages{c.admin, &c.history}
		messages = messagePages{c.admin}
		letters  = deadLetterPages{c.admin}

		resetPage     = newPage("reset", resetTopicField, resetTimeField)
		resendPage    = newPage("resend")
		resendAllPage = newPage("resend-all", fromField, beforeField)
	)
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.HandleFunc("GET /zone", askForZone)
	mux.Handle("GET /{$}", newPage("cluster").show(c.cluster))
	mux.Handle("GET /topics", newPage("topics", filterField).show(topics.list))
	mux.Handle("GET /topics/show", newPage("topic").show(topics.one))
	mux.Handle("GET /groups", newPage("groups", filterField, newGroupField).show(groups.list))
	mux.Handle("GET /groups/show", newPage("group", resetTopicField, resetTimeField).show(groups.one))
	mux.Handle("POST /groups/create", newPage("create-group", newGroupField).submit(groups.create))
	mux.Handle("GET /groups/reset", resetPage.show(groups.previewReset))
	mux.Handle("POST /groups/reset", resetPage.submit(groups.reset))
	mux.Handle("GET /messages", newPage("messages", queryField, topicField, fromField, beforeField).show(messages.list))
	mux.Handle("GET /messages/show", newPage("message").show(messages.one))
	mux.Handle("GET /messages/timeline", newPage("timeline", keyField, topicField).show(messages.timelines))
	mux.Handle("GET /dead-letters", newPage("dead-letters", filterField, fromField, beforeField).show(letters.list))
	mux.Handle("GET /dead-letters/resend", resendPage.show(letters.previewResend))
	mux.Handle("POST /dead-letters/resend", resendPage.submit(letters.resend))
	mux.Handle("GET /dead-letters/resend-all", resendAllPage.show(letters.previewResendAll))
	mux.Handle("POST /dead-letters/resend-all", resendAllPage.submit(letters.resendAll))
	return mux
}

// guard keeps other sites out. Their pages can make the user's browser send
// requests here: under a name of theirs that resolves to loopback, which Host
// gives away, or by a form, which Origin does. Any port is fine, for SSH tunnels.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		switch {
		case !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, host):
			http.Error(w, "The console answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
		case !reads && r.Header.Get("Origin") != "http://"+r.Host:
			http.Error(w, "The console takes changes only from its own pages.", http.StatusForbidden)
		default:
			ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
			defer cancel()
			r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	})
}
