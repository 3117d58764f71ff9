// Package devcluster is the embedded cluster as the dev command runs it: set up
// by a broker.conf, and kept in a directory between runs.
package devcluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/rocketmqgo/rocketmq-go/broker"
)

const (
	snapshotName = "cluster.snapshot"
	saveInterval = time.Second

	// restRatio keeps saving, which writes everything, to a tenth of the time.
	restRatio = 9
)

// Cluster saves itself as it runs, if it has a directory.
type Cluster struct {
	*broker.Cluster
	path  string
	lock  *flock.Flock
	saved *broker.Snapshot
	stop  chan struct{}
	saver sync.WaitGroup
}

// Start goes on from what dir holds. With no dir, nothing is kept.
func Start(config broker.Config, dir string, log *slog.Logger) (_ *Cluster, err error) {
	c := &Cluster{path: filepath.Join(dir, snapshotName), stop: make(chan struct{})}
	if dir == "" {
		c.Cluster, err = broker.Start(config)
		return c, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	c.lock = flock.New(filepath.Join(dir, "lock"))
	if locked, err := c.lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("another cluster is using %s", dir))
	}
	if c.saved, err = c.load(); err == nil {
		c.Cluster, err = broker.Resume(config, c.saved)
	}
	if err != nil {
		return nil, errors.Join(err, c.lock.Close())
	}
	c.saver.Go(func() { c.keepSaving(log) })
	return c, nil
}

func (c *Cluster) load() (*broker.Snapshot, error) {
	file, err := os.Open(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return &broker.Snapshot{}, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	snapshot, err := broker.DecodeSnapshot(bufio.NewReader(file))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.path, err)
	}
	return snapshot, nil
}

func (c *Cluster) keepSaving(log *slog.Logger) {
	for pause := saveInterval; ; {
		select {
		case <-c.stop:
			return
		case <-time.After(pause):
		}
		began := time.Now()
		if err := c.save(); err != nil {
			log.Error("could not save the cluster", "error", err)
		}
		pause = max(saveInterval, restRatio*time.Since(began))
	}
}

// save replaces the file only with a whole one.
func (c *Cluster) save() error {
	snapshot := c.Snapshot()
	if snapshot.Equal(c.saved) {
		return nil
	}
	file, err := os.OpenFile(c.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	if err := cmp.Or(snapshot.Encode(buffered), buffered.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), c.path); err != nil {
		return err
	}
	c.saved = snapshot
	return nil
}

// Close ends the cluster, and then saves all that it has acknowledged.
func (c *Cluster) Close() error {
	if c.lock == nil {
		c.Cluster.Close()
		return nil
	}
	close(c.stop)
	c.saver.Wait()
	var stopped []error
	for _, master := range c.Brokers() {
		stopped = append(stopped, c.Stop(master)) // unlike Close, it keeps the latest offsets
	}
	c.Cluster.Close()
	return errors.Join(errors.Join(stopped...), c.save(), c.lock.Close())
}
