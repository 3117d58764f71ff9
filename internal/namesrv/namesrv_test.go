package namesrv_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/namesrv"
)

var lists = map[string]string{
	"":                                     "",
	" ; \n":                                "",
	"ns-1.example:9876":                    "ns-1.example:9876",
	"127.0.0.1:1;[::1]:2;localhost:3":      "127.0.0.1:1 [::1]:2 localhost:3",
	" a:1 ; b : 2 ;":                       "a:1 b:2",
	"a:1,b:2":                              "a:1 b:2",
	"\uFEFFa:1\r\n\r\nb:2\r\n":             "a:1 b:2",
	`"a:1;b:2"`:                            "a:1 b:2",
	"a:1;A:01;b:2":                         "a:1 b:2",
	"HTTP://MQ_INST_1_x.example:80/\u00a0": "mq_inst_1_x.example:80",
}

func TestListsAsPeopleTypeThem(t *testing.T) {
	for text, want := range lists {
		if got, err := namesrv.ParseList(text); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for _, bad := range []string{"host", ":1", "a:0", "a:65536", "a:http", "::1:9876", "a:1 b:2", "https://a:1", "a\x00:1", "<html>"} {
		if _, err := namesrv.ParseList("good:1;" + bad); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", bad)) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

// process is what a client can learn from its surroundings.
type process struct{ args, javaOpt, javaOpts, namesrvAddr string }

func (p process) find(t *testing.T, cc rocketmq.ClientConfig) (string, error) {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = strings.Fields("program " + p.args)
	t.Setenv("JAVA_OPT", p.javaOpt)
	t.Setenv("JAVA_OPTS", p.javaOpts)
	t.Setenv("NAMESRV_ADDR", p.namesrvAddr)
	source, err := namesrv.Find(cc)
	return strings.Join(source.Addrs, " ") + source.URL, err
}

const addrFlag, domainFlag = "-Drocketmq.namesrv.addr", "-Drocketmq.namesrv.domain"

func TestPropertiesAsPeopleTypeThem(t *testing.T) {
	for p, want := range map[process]string{
		{args: "-v " + addrFlag + "=a:1;b:2 file"}:                    "a:1 b:2",
		{args: "-" + addrFlag + " a:1"}:                               "a:1",
		{args: addrFlag + "=a:1 " + addrFlag + "=last:1"}:             "last:1",
		{args: "-- " + addrFlag + "=a:1", namesrvAddr: "env:1"}:       "env:1",
		{args: addrFlag + "ess=a:1 " + addrFlag, namesrvAddr: "e:1"}:  "e:1",
		{javaOpt: "-Xmx1g\t" + addrFlag + `="a:1; b:2" -server`}:      "a:1 b:2",
		{javaOpt: "-Xmx1g", javaOpts: "'" + addrFlag + "=a:1; b:2'"}:  "a:1 b:2",
		{args: domainFlag + "=d"}:                                     "http://d:8080/rocketmq/nsaddr",
		{args: domainFlag + "=http://d:81/"}:                          "http://d:81/rocketmq/nsaddr",
		{args: domainFlag + "=[::1] " + domainFlag + ".subgroup=Own"}: "http://[::1]:8080/rocketmq/Own",
	} {
		if got, err := p.find(t, rocketmq.ClientConfig{}); err != nil || got != want {
			t.Errorf("%+v: got %q, %v", p, got, err)
		}
	}
}

func TestABadSourceIsNamedAndNotPassedOver(t *testing.T) {
	for want, test := range map[string]struct {
		process
		cc rocketmq.ClientConfig
	}{
		"NamesrvAddr":  {process{namesrvAddr: "good:1"}, rocketmq.ClientConfig{NamesrvAddr: "bad"}},
		addrFlag:       {process: process{args: addrFlag + "=bad", namesrvAddr: "good:1"}},
		"NAMESRV_ADDR": {process{namesrvAddr: "bad"}, rocketmq.ClientConfig{NamesrvURL: "http://good"}},
		"NamesrvURL":   {process{args: domainFlag + "=good"}, rocketmq.ClientConfig{NamesrvURL: "host:8080/nsaddr"}},
		domainFlag:     {process: process{args: domainFlag + "=https://d"}},
	} {
		got, err := test.find(t, test.cc)
		if invalid, ok := errors.AsType[*rocketmq.InvalidError](err); !ok || invalid.Field != want {
			t.Errorf("%s: got %q, %v", want, got, err)
		}
	}
}

func TestAUselessAnswerIsAnErrorThatHidesThePassword(t *testing.T) {
	for want, answer := range map[string]struct {
		status int
		body   string
	}{
		"HTTP status 503":  {http.StatusServiceUnavailable, "a:1"},
		"it is empty":      {http.StatusOK, " \r\n"},
		"is not host:port": {http.StatusOK, "<html>sign in</html>"},
		"longer than":      {http.StatusOK, strings.Repeat("a:1;", 1<<15)},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(answer.status)
			fmt.Fprint(w, answer.body)
		}))
		_, err := namesrv.Fetch(t.Context(), "http://user:hunter2@"+server.Listener.Addr().String(), new(net.Dialer).DialContext)
		server.Close()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzParseList(f *testing.F) {
	for text := range lists {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addrs, _ := namesrv.ParseList(text)
		if again, err := namesrv.ParseList(strings.Join(addrs, ";")); err != nil || !slices.Equal(again, addrs) {
			t.Fatalf("%q parses to %q, %v", addrs, again, err)
		}
	})
}

func FuzzJavaOptions(f *testing.F) {
	f.Add(`-Xmx1g ` + addrFlag + `="a:1; b:2"`)
	f.Add(domainFlag + " d")
	f.Fuzz(func(t *testing.T, options string) {
		got, err := process{javaOpt: strings.ReplaceAll(options, "\x00", "")}.find(t, rocketmq.ClientConfig{})
		if got == "" && !errors.Is(err, rocketmq.ErrInvalid) && !errors.Is(err, rocketmq.ErrNoNameServer) {
			t.Fatalf("no source, and the error is %v", err)
		}
	})
}
