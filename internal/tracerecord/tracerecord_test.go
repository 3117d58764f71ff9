package tracerecord_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
)

// wire turns "|" and ";" into the two separators.
var wire = strings.NewReplacer("|", "\x01", ";", "\x02").Replace

var at = time.UnixMilli(1_700_000_000_000)

var samples = map[string]tracerecord.Record{
	"Pub|1700000000000|R|checkout|orders|ID|paid|k 键|10.0.0.1:10911|5|3|0|OFFSET|true;": {
		Kind: tracerecord.Pub, MsgID: "ID", Time: at, Group: "checkout", Topic: "orders", Tag: "paid", Keys: []string{"k", "键"}, Took: 3 * time.Millisecond, Success: true,
	},
	// The official Go client adds its host.
	"Pub|1700000000000|R|checkout|orders|ID|||10.0.0.1:10911|5|0|0|OFFSET|true|10.0.0.2;": {
		Kind: tracerecord.Pub, MsgID: "ID", Time: at, Group: "checkout", Topic: "orders", Keys: []string{}, Success: true,
	},
	// Old Java clients have no offset id.
	"Pub|1700000000000|R|checkout|orders|ID|null|null|10.0.0.1:10911|5|-2|0|true;": {
		Kind: tracerecord.Pub, MsgID: "ID", Time: at, Group: "checkout", Topic: "orders", Keys: []string{}, Success: true,
	},
	"SubBefore|1700000000000|null|billing|CALL|ID|2|k|10.0.0.2;": {
		Kind: tracerecord.SubBefore, MsgID: "ID", Time: at, Group: "billing", Call: "CALL", ReconsumeTimes: 2, Keys: []string{"k"},
	},
	"SubAfter|CALL|ID|7|false|k|4|1700000000000|billing;": {
		Kind: tracerecord.SubAfter, MsgID: "ID", Time: at, Group: "billing", Call: "CALL", Keys: []string{"k"}, Took: 7 * time.Millisecond,
	},
	// On a hosted cluster it has no time and no group.
	"SubAfter|CALL|ID|0|true|null|0|;": {Kind: tracerecord.SubAfter, MsgID: "ID", Call: "CALL", Keys: []string{}, Success: true},
	"EndTransaction|1700000000000|R|checkout|orders|ID|paid|k|10.0.0.1:10911|2|ID|ROLLBACK_MESSAGE|false;": {
		Kind: tracerecord.EndTransaction, MsgID: "ID", Time: at, Group: "checkout", Topic: "orders", Tag: "paid", Keys: []string{"k"}, Verdict: tracerecord.Rollback,
	},
	"Recall|1700000000000|R|checkout|orders|ID|true;": {Kind: tracerecord.Recall, MsgID: "ID", Time: at, Group: "checkout", Topic: "orders", Success: true},
}

func TestParseReadsEachClientsRecords(t *testing.T) {
	for text, want := range samples {
		if got, unreadable := tracerecord.Parse(wire(text + "\r\n")); unreadable != 0 || !reflect.DeepEqual(got, []tracerecord.Record{want}) {
			t.Errorf("%s gave %+v and %d unreadable, want %+v", text, got, unreadable, want)
		}
	}
}

func TestParseCountsADamagedRecordAndGoesOn(t *testing.T) {
	for _, damaged := range []string{
		"Pub|1700000000000|R|checkout|orders|ID", "SubAfter|CALL|ID|7|maybe|k|4", "SubBefore|yesterday|R|billing|CALL|ID|0|k",
		"SubBefore|9223372036854775807|R|billing|CALL|ID|0|k", "SubAfter|CALL||7|true|k|0", "Unheard|of", `{"order":1}`,
	} {
		if got, unreadable := tracerecord.Parse(wire(damaged + ";Recall|1|R|checkout|orders|ID|true;")); unreadable != 1 || len(got) != 1 || got[0].Kind != tracerecord.Recall {
			t.Errorf("%s gave %+v and %d unreadable", damaged, got, unreadable)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add(wire(text))
	}
	f.Fuzz(func(t *testing.T, body string) {
		records, unreadable := tracerecord.Parse(body)
		if len(records)+unreadable > strings.Count(body, "\x02")+1 {
			t.Fatalf("%d records and %d unreadable", len(records), unreadable)
		}
		for _, r := range records {
			if _, err := json.Marshal(r); err != nil || r.MsgID == "" || r.Took < 0 || r.ReconsumeTimes < 0 {
				t.Fatalf("%+v (%v)", r, err)
			}
		}
		// Whatever came before, the next record is read.
		if more, _ := tracerecord.Parse(body + wire(";Recall|1|R|g|t|ID|true;")); len(more) != len(records)+1 {
			t.Fatalf("%d records became %d", len(records), len(more))
		}
	})
}
