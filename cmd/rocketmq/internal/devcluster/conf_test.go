package devcluster

import (
	"reflect"
	"strings"
	"testing"
)

// FuzzConf holds that a file means the same as Windows saves it, and that the
// settings reported as applied are all that has an effect.
func FuzzConf(f *testing.F) {
	f.Add("brokerName = shop\n# a comment\n\nbrokerRole: sync_master \ninSyncReplicas 2\nautoCreateTopicEnable=FALSE")
	f.Add("messageDelayLevel=1h  \\\n  0s 2D\nfileReservedTime=0\ntimerPrecisionMs=100\nstorePathRootDir=${user.home}\\u00e9\n")
	f.Add("listenPort=10911\naccessMessageInMemoryMaxRatio=40\nbrokerRole=SLAVE")
	f.Fuzz(func(t *testing.T, text string) {
		conf, err := parseConf(strings.NewReader("\ufeff" + text))
		if !strings.Contains(text, "\r") {
			saved, savedErr := parseConf(strings.NewReader("\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n")))
			if (err == nil) != (savedErr == nil) || err == nil && !reflect.DeepEqual(saved, conf) {
				t.Fatalf("%+v, %v; with CRLF %+v, %v", conf, err, saved, savedErr)
			}
		}
		if err != nil {
			return
		}
		if again, err := parseConf(strings.NewReader(strings.Join(conf.Applied, "\n"))); err != nil || !reflect.DeepEqual(again.Config, conf.Config) {
			t.Fatalf("%q gives %+v, %v, and the file gave %+v", conf.Applied, again.Config, err, conf.Config)
		}
	})
}
