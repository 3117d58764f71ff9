package rocketmq_test

import (
	"go/build"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)[^\n]*\n(.*?)^[ \t]*```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func pages(t *testing.T) []string {
	top, _ := filepath.Glob("*.md")
	docs, _ := filepath.Glob("docs/*.md")
	if len(docs) == 0 {
		t.Fatal("there are no docs")
	}
	return append(top, docs...)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// unindented has a line break before and after each line, so that only whole lines match.
func unindented(code string) string {
	whole := []byte{'\n'}
	for line := range strings.Lines(strings.TrimSpace(code)) {
		whole = append(append(whole, strings.TrimSpace(line)...), '\n')
	}
	return string(whole)
}

// compiledSources leaves out what the go command does.
func compiledSources(t *testing.T) (sources []string) {
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if name := entry.Name(); entry.IsDir() && (name == "testdata" || name[0] == '.' || name[0] == '_') {
			return filepath.SkipDir
		}
		if filepath.Ext(path) != ".go" {
			return nil
		}
		compiled, err := build.Default.MatchFile(filepath.Dir(path), entry.Name())
		if compiled {
			sources = append(sources, unindented(read(t, path)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return sources
}

func TestGoCodeInTheDocsIsCompiled(t *testing.T) {
	sources := compiledSources(t)
	for _, page := range pages(t) {
		for _, block := range fencedBlock.FindAllStringSubmatch(read(t, page), -1) {
			excerpt := unindented(block[2])
			isGo := strings.EqualFold(block[1], "go") || strings.EqualFold(block[1], "golang")
			if isGo && !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
				t.Errorf("%s: no compiled file has these lines:\n%s", page, block[2])
			}
		}
	}
}

func TestLinksInTheDocsResolve(t *testing.T) {
	for _, page := range pages(t) {
		prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(read(t, page), ""), "")
		for _, match := range linkTarget.FindAllStringSubmatch(prose, -1) {
			link, err := url.Parse(match[1] + match[2])
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if link.IsAbs() {
				continue
			}
			target := page
			if link.Path != "" {
				target = filepath.Join(filepath.Dir(page), link.Path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link.Fragment != "" && filepath.Ext(target) == ".md" && !slices.Contains(anchors(read(t, target)), link.Fragment) {
				t.Errorf("%s: %s has no heading #%s", page, target, link.Fragment)
			}
		}
	}
}

// anchors names the headings as GitHub does.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
