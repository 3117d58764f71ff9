package offsetfile

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
)

var (
	owner  = Owner{Group: "cache", Cluster: []string{"127.0.0.1:9876", "127.0.0.1:10911"}}
	stored = map[rocketmq.Queue]int64{{Topic: "prices", Broker: "broker-a"}: 0, {Topic: "prices", Broker: "broker-a", ID: 1}: 1 << 60}
)

// version1 is a file as users have it. Every later release must open it.
const version1 = `{
  "version": 1,
  "group": "cache",
  "cluster": [
    "127.0.0.1:10911",
    "127.0.0.1:9876"
  ],
  "offsets": [
    {
      "topic": "prices",
      "broker": "broker-a",
      "queue": 0,
      "offset": 0
    },
    {
      "topic": "prices",
      "broker": "broker-a",
      "queue": 1,
      "offset": 1152921504606846976
    }
  ]
}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load(t testing.TB, content string) (map[rocketmq.Queue]int64, error) {
	path := filepath.Join(t.TempDir(), "offsets.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	f := must(Open(path, owner))
	defer f.Close()
	return f.Load(t.Context())
}

func TestVersion1IsWrittenAndRead(t *testing.T) {
	f := must(Open(filepath.Join(t.TempDir(), "new", "offsets.json"), owner))
	defer f.Close()
	if err := f.Save(t.Context(), stored); err != nil {
		t.Fatal(err)
	}
	if got := string(must(os.ReadFile(f.path))); got != version1 {
		t.Errorf("the file is:\n%s", got)
	}
	for _, content := range []string{version1, "\uFEFF" + strings.ReplaceAll(version1, "\n", "\r\n") + "\r\n"} {
		if got, err := load(t, content); err != nil || !maps.Equal(got, stored) {
			t.Errorf("loaded %v, %v", got, err)
		}
	}
}

func TestDamagedOrForeignFileIsAnError(t *testing.T) {
	for content, want := range map[string]error{
		"":             rocketmq.ErrCorrupt,
		version1[:100]: rocketmq.ErrCorrupt,
		strings.Replace(version1, `"version": 1`, `"version": 2`, 1): rocketmq.ErrCorrupt,
		strings.Replace(version1, `"offset": 0`, `"offset": -1`, 1):  rocketmq.ErrCorrupt,
		strings.Replace(version1, `"queue": 1,`, ``, 1):              rocketmq.ErrCorrupt,
		strings.Replace(version1, `"cache"`, `"billing"`, 1):         rocketmq.ErrInvalid,
	} {
		if got, err := load(t, content); !errors.Is(err, want) {
			t.Errorf("%q loaded as %v, %v", content, got, err)
		}
	}
}

func TestOpenFreeKeepsLiveMembersAndClustersApart(t *testing.T) {
	dir := t.TempDir()
	first, second := must(OpenFree(dir, "member", owner)), must(OpenFree(dir, "member", owner))
	defer first.Close()
	if err := second.Save(t.Context(), stored); err != nil || first.path == second.path {
		t.Fatalf("saved to %s beside %s: %v", second.path, first.path, err)
	}
	second.Close()

	elsewhere := must(OpenFree(dir, "member", Owner{Group: "cache", Cluster: []string{"127.0.0.2:9876"}}))
	defer elsewhere.Close()
	if got := must(elsewhere.Load(t.Context())); len(got) > 0 {
		t.Errorf("another cluster's consumer got %v", got)
	}
	newNameServer := must(OpenFree(dir, "member", Owner{Group: "cache", Cluster: []string{"127.0.0.3:9876", "127.0.0.1:10911"}}))
	defer newNameServer.Close()
	if got := must(newNameServer.Load(t.Context())); !maps.Equal(got, stored) {
		t.Errorf("the restarted member got %v", got)
	}
}

// FuzzLoad holds that a file is refused for a named cause, or gives one offset
// for each of its entries and survives being saved.
func FuzzLoad(f *testing.F) {
	f.Add(version1)
	f.Add(strings.Replace(version1, `"queue": 1`, `"queue": 0`, 1))
	file := must(Open(filepath.Join(f.TempDir(), "offsets.json"), owner))
	defer file.Close()
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(file.path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := file.Load(t.Context())
		if errors.Is(err, rocketmq.ErrCorrupt) || errors.Is(err, rocketmq.ErrInvalid) {
			return
		}
		if err != nil || len(got) != len(must(file.read()).Offsets) {
			t.Fatalf("loaded %v, %v", got, err)
		}
		if err := file.Save(t.Context(), got); err != nil {
			t.Fatal(err)
		}
		if again, err := file.Load(t.Context()); err != nil || !maps.Equal(again, got) {
			t.Fatalf("saved %v and loaded %v, %v", got, again, err)
		}
	})
}
