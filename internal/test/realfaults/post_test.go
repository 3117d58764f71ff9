package realfaults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
)

// post is a place that one client process after another fills.
type post struct {
	name, role string
	// second marks a group's second member. It has no ClientID, so
	// its concurrent queues too must wait for the locks of its last life.
	second bool
	logs   []string
	*client
}

// client is the parent's end of a worker.
type client struct {
	realcluster.Child
	id     string // in the history
	input  io.WriteCloser
	doomed atomic.Bool // the run has meant it to end
}

func producerPosts() (posts []*post) {
	for _, role := range []string{syncProducer, asyncProducer, keyedProducer, transactionalProducer} {
		posts = append(posts, &post{name: role, role: role})
	}
	return posts
}

func consumerPosts(groups []string) (posts []*post) {
	for _, role := range groups {
		posts = append(posts, &post{name: role + "-1", role: role}, &post{name: role + "-2", role: role, second: true})
	}
	return append(posts, &post{name: lossyGroup, role: lossyGroup})
}

// fill starts the post's next process.
func (r *run) fill(p *post) error {
	j := job{
		Role: p.role, Name: fmt.Sprint(p.name, ".", len(p.logs)+1), NamesrvAddr: r.cluster.NamesrvAddr(), Slave: r.cluster.Addr(slave),
		EarlierLogs: p.logs, Scale: r.scale,
	}
	if !p.second {
		j.ClientID = p.name
	}
	var err error
	if j.Log, err = r.newLog(j.Name); err != nil {
		return err
	}
	jobJSON, err := json.Marshal(j)
	if err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(r.dir, j.Name+".txt"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(r.executable)
	cmd.Env = append(os.Environ(), jobEnv+"="+string(jobJSON), "GORACE=halt_on_error=1")
	cmd.Stdout, cmd.Stderr = output, output
	c := &client{id: j.Name}
	if c.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if c.Child, err = realcluster.StartChild(cmd); err != nil {
		return err
	}
	p.client, p.logs = c, append(p.logs, j.Log)
	r.t.Cleanup(c.kill)
	if slices.Contains(r.producers, p) {
		go r.pace(c)
	}
	go func() {
		<-c.Exited()
		if !c.doomed.Load() || cmd.ProcessState.ExitCode() > 0 {
			said, _ := os.ReadFile(output.Name())
			r.abort(fmt.Errorf("%s ended with %v:\n%s", c.id, cmd.ProcessState, said[max(0, len(said)-8000):]))
		}
	}()
	return nil
}

func (r *run) awaitReady(ctx context.Context, p *post) error {
	return r.await(ctx, p.id+" to be ready", func(l *ledger) bool { return l.saw(ready, p.id, time.Time{}) })
}

func (c *client) kill() {
	c.doomed.Store(true)
	c.Kill()
}

func (c *client) order(order byte) error {
	_, err := c.input.Write([]byte{order})
	return err
}

// pace lets a producer go on whenever the logs have been read, until its process has ended.
func (r *run) pace(c *client) {
	for backoff.Sleep(r.ctx, 250*time.Millisecond) {
		if r.catchUp(); !r.lull.Load() && c.order(orderGoOn) != nil {
			return
		}
	}
}

// dismiss has clients shut down in good order, and waits for them.
func (r *run) dismiss(ctx context.Context, posts ...*post) (err error) {
	for _, p := range posts {
		p.doomed.Store(true)
		err = errors.Join(err, p.input.Close())
	}
	for _, p := range posts {
		select {
		case <-p.Exited():
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
			r.record(history.Event{Kind: history.Leaked, Client: p.id, Note: "the process"})
			return fmt.Errorf("%s does not shut down", p.id)
		}
	}
	return err
}
