package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
)

const (
	rocketMQVersion = "5.5.1"
	library         = "github.com/rocketmqgo/rocketmq-go"
)

// The clients, as the report names them.
const (
	ours            = "ours"
	otherBuild      = "ours, other build"
	officialGo      = "official Go"
	officialGoTuned = "official Go, tuned"
	java            = "Java"
	javaTuned       = "Java, tuned"
	bare            = "bare socket"

	// It keeps JSON headers, because POP's request codes do not fit in binary ones.
	javaTunedForPop = "Java, tuned for POP"
)

func isJava(client string) bool { return strings.HasPrefix(client, java) }

func isTuned(client string) bool { return strings.Contains(client, "tuned") }

func isPeer(client string) bool { return client != ours && client != otherBuild && client != bare }

// programs are the built clients.
type programs struct {
	dir       string
	classPath string
}

// buildPrograms also builds our client's program against the library in the checkout other, unless that is empty.
func buildPrograms(ctx context.Context, dir, other string, withJava, withCommand bool) (programs, error) {
	p := programs{dir: dir}
	commands := [][]string{{"go", "build", "-o", dir, "./clients/..."}}
	if withCommand {
		commands = append(commands, []string{"go", "-C", "..", "build", "-o", dir, "./cmd/rocketmq"})
	}
	if other != "" {
		checkout, err := filepath.Abs(other)
		if err != nil {
			return p, err
		}
		modFile := filepath.Join(dir, "other.mod")
		commands = append(commands,
			[]string{"cp", "go.mod", modFile},
			[]string{"cp", "go.sum", filepath.Join(dir, "other.sum")},
			[]string{"go", "mod", "edit", "-replace", library + "=" + checkout, modFile},
			[]string{"go", "build", "-mod=mod", "-tags", "other", "-modfile", modFile, "-o", filepath.Join(dir, "other"), "./clients/ours"},
		)
	}
	if withJava {
		jars, err := realcluster.ClassPath(ctx, rocketMQVersion)
		if err != nil {
			return p, err
		}
		p.classPath = dir + string(os.PathListSeparator) + jars
		commands = append(commands, []string{"javac", "-proc:none", "-cp", jars, "-sourcepath", "clients/java", "-d", dir, "clients/java/Bench.java"})
	}
	for _, command := range commands {
		if out, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return p, fmt.Errorf("%s (run this from the benchmark's directory): %w\n%s", command[0], err, out)
		}
	}
	return p, nil
}

// process is a client that is running.
type process struct {
	name    string
	command *exec.Cmd
	jobs    io.WriteCloser
	results *json.Decoder
	warm    map[load.Kind]bool // the kinds on which it has had a warm-up
}

func (p programs) start(ctx context.Context, client string) (*process, error) {
	var command []string
	switch client {
	case java, javaTuned, javaTunedForPop:
		command = []string{"java", "-Duser.home=" + p.dir, "-Djava.io.tmpdir=" + p.dir, "-cp", p.classPath}
		if client == javaTuned {
			command = append(command, "-Drocketmq.serialize.type=ROCKETMQ")
		}
		command = append(command, "Bench")
	case officialGo, officialGoTuned:
		command = []string{filepath.Join(p.dir, "official")}
	case otherBuild:
		command = []string{filepath.Join(p.dir, "other")}
	case bare:
		command = []string{filepath.Join(p.dir, "bare")}
	default:
		command = []string{filepath.Join(p.dir, "ours")}
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "HOME="+p.dir), os.Stderr
	jobs, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	results, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &process{name: client, command: cmd, jobs: jobs, results: json.NewDecoder(results), warm: map[load.Kind]bool{}}, cmd.Start()
}

func (p *process) run(job load.Job) (result load.Result, err error) {
	job.Tuned = isTuned(p.name)
	if err = json.NewEncoder(p.jobs).Encode(job); err == nil {
		err = p.results.Decode(&result)
	}
	if err != nil {
		return result, fmt.Errorf("%s has ended: %w", p.name, err)
	}
	return result, nil
}

func (p *process) stop() {
	p.jobs.Close()
	_ = p.command.Wait() // its results are in
}
