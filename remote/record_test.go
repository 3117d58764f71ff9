package remote_test

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

var hosts = rapid.Custom(func(t *rapid.T) netip.AddrPort {
	size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
	ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "ip"))
	return netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port"))
})

var records = rapid.Custom(func(t *rapid.T) remote.Record {
	r := remote.Record{
		Topic:           strings.Repeat("t", rapid.SampledFrom([]int{1, 127, 128, 255, 300}).Draw(t, "topic")),
		QueueID:         int(rapid.Int32().Draw(t, "queue")),
		QueueOffset:     rapid.Int64().Draw(t, "offset"),
		CommitLogOffset: rapid.Int64().Draw(t, "position"),
		Flag:            rapid.Int32().Draw(t, "flag"),
		SysFlag:         rapid.Int32().Draw(t, "sysFlag") &^ (remote.SysBornHostV6 | remote.SysStoreHostV6),
		BornTimestamp:   rapid.Int64().Draw(t, "born"),
		StoreTimestamp:  rapid.Int64().Draw(t, "stored"),
		BornHost:        hosts.Draw(t, "bornHost"),
		StoreHost:       hosts.Draw(t, "storeHost"),
		ReconsumeTimes:  int(rapid.Int32().Draw(t, "reconsumed")),
		PreparedOffset:  rapid.Int64().Draw(t, "prepared"),
		Body:            []byte(rapid.String().Draw(t, "body")),
		Properties:      remote.Properties(rapid.String().Draw(t, "properties")),
	}
	if r.BornHost.Addr().Is6() {
		r.SysFlag |= remote.SysBornHostV6
	}
	if r.StoreHost.Addr().Is6() {
		r.SysFlag |= remote.SysStoreHostV6
	}
	return r
})

func TestRecordsSurviveBackToBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stored := rapid.SliceOfN(records, 1, 4).Draw(t, "records")
		var data []byte
		for _, r := range stored {
			data = remote.AppendRecord(data, &r)
		}
		got, err := remote.DecodeRecords(data)
		noError(t, err)
		equal(t, got, stored)
		equal(t, cap(got[0].Body), len(got[0].Body)) // appending to one body must not reach the next record
	})
}

func sampleRecord(topic string) []byte {
	return remote.AppendRecord(nil, &remote.Record{
		Topic: topic, QueueID: 1, Flag: 2, QueueOffset: 3, CommitLogOffset: 4, SysFlag: 5, BornTimestamp: 6, StoreTimestamp: 7,
		BornHost: netip.MustParseAddrPort("127.0.0.1:8"), StoreHost: netip.MustParseAddrPort("127.0.0.2:9"),
		ReconsumeTimes: 10, PreparedOffset: 11, Body: []byte("123456789"), Properties: "K\x01v",
	})
}

func TestRecordsHaveRocketMQsLayout(t *testing.T) {
	var want []byte
	for _, word := range []uint32{104, 0xDAA320A7, 0x4BF43926, 1, 2, 0, 3, 0, 4, 5, 0, 6, 0x7F000001, 8, 0, 7, 0x7F000002, 9, 10, 0, 11, 9} {
		want = binary.BigEndian.AppendUint32(want, word)
	}
	equal(t, sampleRecord("t"), append(want, "123456789\x01t\x00\x03K\x01v"...))

	equal(t, binary.BigEndian.Uint32(sampleRecord(strings.Repeat("t", 127))[4:]), 0xDAA320A7)
	long := sampleRecord(strings.Repeat("t", 128))
	equal(t, binary.BigEndian.Uint32(long[4:]), 0xDAA320AB)
	equal(t, string(long[97:100]), "\x00\x80t")
}

func TestABadRecordSaysWhetherItCanBeSteppedOver(t *testing.T) {
	whole := len(sampleRecord("t"))
	for name, damage := range map[string]struct{ at, wantSize int }{
		"total size": {0, 0}, "magic": {4, whole}, "body length": {84, whole}, "topic length": {97, whole}, "properties length": {99, whole},
	} {
		t.Run(name, func(t *testing.T) {
			bad := sampleRecord("t")
			bad[damage.at] = 0xFF
			r, size, err := remote.DecodeRecord(bad)
			isError(t, err, remote.ErrMalformed)
			if equal(t, size, damage.wantSize); size > 0 {
				equal(t, []int64{r.QueueOffset, r.CommitLogOffset}, []int64{3, 4})
			}
			before, err := remote.DecodeRecords(slices.Concat(sampleRecord("t"), bad))
			isError(t, err, remote.ErrMalformed)
			equal(t, len(before), 1)
		})
	}
}

func TestOffsetIDs(t *testing.T) {
	equal(t, string(remote.AppendOffsetID(nil, netip.MustParseAddrPort("10.0.0.1:10911"), 1024)), "0A00000100002A9F0000000000000400")
	rapid.Check(t, func(t *rapid.T) {
		host, offset := hosts.Draw(t, "host"), rapid.Int64().Draw(t, "offset")
		id := string(remote.AppendOffsetID(nil, host, offset))
		for _, spelling := range []string{id, strings.ToLower(id)} {
			gotHost, gotOffset, err := remote.ParseOffsetID(spelling)
			noError(t, err)
			equal(t, gotHost, host)
			equal(t, gotOffset, offset)
		}
	})
	for _, bad := range []string{"", "0A00", strings.Repeat("G", 32), strings.Repeat("0", 40)} {
		_, _, err := remote.ParseOffsetID(bad)
		isError(t, err, remote.ErrMalformed)
	}
}

func appendBatch(entries []remote.BatchEntry) (body []byte) {
	for _, e := range entries {
		body = remote.AppendBatchEntry(body, e.Flag, e.Body, []byte(e.Properties))
	}
	return body
}

func TestBatches(t *testing.T) {
	equal(t, string(remote.AppendBatchEntry(nil, 7, []byte("b"), []byte("K\x01v"))),
		"\x00\x00\x00\x1a\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x01b\x00\x03K\x01v")
	entries := rapid.Custom(func(t *rapid.T) remote.BatchEntry {
		return remote.BatchEntry{
			Flag: rapid.Int32().Draw(t, "flag"), Body: []byte(rapid.String().Draw(t, "body")), Properties: remote.Properties(rapid.String().Draw(t, "properties")),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(entries, 1, 5).Draw(t, "entries")
		body := appendBatch(sent)
		got, err := remote.DecodeBatch(body)
		noError(t, err)
		equal(t, got, sent)
		_, err = remote.DecodeBatch(body[:len(body)-rapid.IntRange(1, remote.BatchEntryOverhead-1).Draw(t, "cut")])
		isError(t, err, remote.ErrMalformed)
	})
}

func TestPropertiesSurvive(t *testing.T) {
	text := rapid.StringMatching(`[^\x01\x02]+`)
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(text, text).Draw(t, "properties")
		var wire []byte
		for name, value := range want {
			wire = remote.AppendProperty(wire, name, value)
		}
		equal(t, maps.Collect(remote.Properties(wire).All()), want)
	})
}

func TestPropertiesReadAsInJava(t *testing.T) {
	p := remote.Properties("a\x01first\x02\x02empty\x01\x02\x01nameless\x02bare\x02b\x01x\x01y\x02a\x01last")
	equal(t, maps.Collect(p.All()), map[string]string{"a": "last", "b": "x\x01y"})
	equal(t, p.Get("a"), "last")
	equal(t, p.With("a", "new").With("b", ""), "a\x01new\x02")
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add(sampleRecord("t"))
	f.Add(sampleRecord(strings.Repeat("t", 200)))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, size, err := remote.DecodeRecord(data)
		if size < 0 || size > len(data) {
			t.Fatalf("size %d of %d", size, len(data))
		}
		if decoded(t, err) {
			again, _, err := remote.DecodeRecord(remote.AppendRecord(nil, &r))
			noError(t, err)
			equal(t, again, r)
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add(remote.AppendBatchEntry(nil, 7, []byte("b"), []byte("K\x01v")))
	f.Fuzz(func(t *testing.T, body []byte) {
		if entries, err := remote.DecodeBatch(body); decoded(t, err) {
			equal(t, len(appendBatch(entries)), len(body))
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("a\x01b\x02c\x01d")
	f.Fuzz(func(t *testing.T, wire string) {
		p := remote.Properties(wire)
		want := maps.Collect(p.All())
		want["a"] = "new"
		equal(t, maps.Collect(p.With("a", "new").All()), want)
	})
}

func FuzzParseOffsetID(f *testing.F) {
	f.Add("0A00000100002A9F0000000000000400")
	f.Fuzz(func(t *testing.T, id string) {
		if host, offset, err := remote.ParseOffsetID(id); decoded(t, err) {
			equal(t, len(remote.AppendOffsetID(nil, host, offset)), len(id))
		}
	})
}
