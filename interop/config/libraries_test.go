package config_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	burntsushi "github.com/BurntSushi/toml"
	"github.com/caarlos0/env/v11"
	"github.com/go-viper/mapstructure/v2"
	"github.com/kelseyhightower/envconfig"
	"github.com/knadh/koanf/v2"
	pelletier "github.com/pelletier/go-toml/v2"
	"github.com/spf13/viper"
	goyaml "go.yaml.in/yaml/v3"
	yaml "gopkg.in/yaml.v3"
	sigsyaml "sigs.k8s.io/yaml"
)

// settings is the contents of a file, with Go's field names as its keys. A nested settings is a section.
type settings map[string]any

// library fills a config with settings, by way of its own format and as strictly as it can.
type library struct {
	load func(t *testing.T, s settings, into any) error

	// marshal and unmarshal are nil for a library that has no file format of its own.
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error

	nanoseconds bool // it reads a duration as a number, and not as "10s"
	rawStrings  bool // it fills a string type without calling its UnmarshalText
	flat        bool // it reads the environment, which has no nested maps or lists of sections
}

var libraries = map[string]library{
	"gopkg.in/yaml.v3": fileLibrary(yaml.Marshal, strings.ToLower, false, func(data []byte, into any) error {
		decoder := yaml.NewDecoder(bytes.NewReader(data))
		decoder.KnownFields(true)
		return decoder.Decode(into)
	}),
	"go.yaml.in/yaml": fileLibrary(goyaml.Marshal, strings.ToLower, false, goyaml.Unmarshal),
	"sigs.k8s.io/yaml": fileLibrary(sigsyaml.Marshal, strings.ToLower, true, func(data []byte, into any) error {
		return sigsyaml.UnmarshalStrict(data, into)
	}),
	"encoding/json": fileLibrary(json.Marshal, strings.Clone, true, func(data []byte, into any) error {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		return decoder.Decode(into)
	}),
	"BurntSushi/toml": fileLibrary(burntsushi.Marshal, strings.ToLower, false, burntsushi.Unmarshal),
	"pelletier/go-toml": fileLibrary(pelletier.Marshal, strings.ToLower, true, func(data []byte, into any) error {
		return pelletier.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(into)
	}).withRawStrings(),
	"viper": {load: func(_ *testing.T, s settings, into any) error {
		v := viper.New()
		if err := v.MergeConfigMap(s.withKeys(strings.ToLower)); err != nil {
			return err
		}
		return unmarshalViper(v, into)
	}},
	"koanf": {load: func(_ *testing.T, s settings, into any) error {
		k := koanf.New(".")
		if err := k.Set("rocketmq", s.withKeys(strings.ToLower)); err != nil {
			return err
		}
		return k.Unmarshal("rocketmq", into)
	}},
	"caarlos0/env": {flat: true, load: func(_ *testing.T, s settings, into any) error {
		return env.ParseWithOptions(into, env.Options{UseFieldNameByDefault: true, Prefix: "APP_", Environment: s.variables("APP_", snakeCase)})
	}},
	"envconfig": {flat: true, load: func(t *testing.T, s settings, into any) error {
		for name, value := range s.variables("APP_", strings.ToUpper) {
			t.Setenv(name, value)
		}
		return envconfig.Process("app", into)
	}},
}

func unmarshalViper(v *viper.Viper, config any) error {
	return v.UnmarshalExact(config, viper.DecodeHook(mapstructure.ComposeDecodeHookFunc(
		mapstructure.TextUnmarshallerHookFunc(),
		mapstructure.StringToTimeDurationHookFunc(),
		mapstructure.StringToSliceHookFunc(","),
	)))
}

func fileLibrary(marshal func(any) ([]byte, error), key func(string) string, nanoseconds bool, unmarshal func([]byte, any) error) library {
	return library{marshal: marshal, unmarshal: unmarshal, nanoseconds: nanoseconds, load: func(t *testing.T, s settings, into any) error {
		return unmarshal(must(marshal(s.withKeys(key)))(t), into)
	}}
}

func (lib library) withRawStrings() library {
	lib.rawStrings = true
	return lib
}

// eachLibrary runs test with one library after another, since one of them reads the process's environment.
func eachLibrary(t *testing.T, test func(t *testing.T, lib library)) {
	for name, lib := range libraries {
		t.Run(name, func(t *testing.T) { test(t, lib) })
	}
}

func (s settings) withKeys(key func(string) string) map[string]any {
	file := map[string]any{}
	for name, value := range s {
		if section, ok := value.(settings); ok {
			value = section.withKeys(key)
		}
		file[key(name)] = value
	}
	return file
}

func (s settings) variables(prefix string, key func(string) string) map[string]string {
	variables := map[string]string{}
	for name, value := range s {
		section, ok := value.(settings)
		switch {
		case ok:
			for name, value := range section.variables(prefix+key(name)+"_", key) {
				variables[name] = value
			}
		case reflect.TypeOf(value).Kind() == reflect.Slice:
			variables[prefix+key(name)] = strings.Join(strings.Fields(strings.Trim(fmt.Sprint(value), "[]")), ",")
		default:
			variables[prefix+key(name)] = fmt.Sprint(value)
		}
	}
	return variables
}

var afterWord, afterAcronym = regexp.MustCompile(`([a-z])([A-Z].)`), regexp.MustCompile(`([A-Z0-9])([A-Z][a-z])`)

func snakeCase(name string) string {
	return strings.ToUpper(afterAcronym.ReplaceAllString(afterWord.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}
