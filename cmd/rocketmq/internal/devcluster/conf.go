package devcluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rocketmqgo/rocketmq-go/broker"
)

const maxConfSize = 1 << 20

// Conf is a broker.conf, as far as the embedded broker follows it.
type Conf struct {
	Config  broker.Config
	Applied []string // as key=value, sorted
	Ignored []string // only the keys, as a value may be a secret; sorted
}

// ReadConf reads a file in the format of Java's properties.
func ReadConf(path string) (Conf, error) {
	file, err := os.Open(path)
	if err != nil {
		return Conf{}, err
	}
	defer file.Close()
	conf, err := parseConf(file)
	if err != nil {
		return Conf{}, fmt.Errorf("%s: %w", path, err)
	}
	return conf, nil
}

func parseConf(file io.Reader) (conf Conf, _ error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxConfSize+1))
	if err != nil {
		return conf, err
	}
	if len(text) > maxConfSize {
		return conf, errors.New("it is larger than 1 MiB")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	entries, err := loader.LoadBytes(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))) // it continues a line only at LF
	if err != nil {
		return conf, err
	}
	values := entries.Map()
	for _, key := range slices.Sorted(slices.Values(entries.Keys())) {
		value := strings.Join(strings.Fields(values[key]), " ")
		if key == "brokerRole" && strings.EqualFold(value, "SLAVE") {
			return conf, errors.New("brokerRole is SLAVE, and a slave cannot run alone; give its master's file")
		}
		switch err := conf.Config.Set(key, value); {
		case errors.Is(err, broker.ErrUnknownSetting):
			conf.Ignored = append(conf.Ignored, key)
		case err != nil:
			return conf, err
		default:
			conf.Applied = append(conf.Applied, key+"="+value)
		}
	}
	// A master that waits for a slave gets one, or no send would be confirmed.
	conf.Config.Slaves = conf.Config.BrokerRole == broker.SyncMaster
	return conf, nil
}
