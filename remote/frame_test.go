package remote_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

const wireJSON, wireBinary = 0, 1

func rawFrame(encoding byte, header, body string) []byte {
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(encoding)<<24|uint32(len(header)))
	return append(frame, header+body...)
}

func encode(t tester, c remote.Command) []byte {
	t.Helper()
	frame, err := remote.AppendFrame(nil, &c)
	noError(t, err)
	return frame
}

func decode(frame []byte) (remote.Command, error) {
	return remote.NewFrameReader(bytes.NewReader(frame)).Read()
}

// plain is a command whose fields compare equal in any order.
type plain struct {
	Command remote.Command
	Fields  map[string]string
}

func plainOf(c remote.Command) plain {
	fields := maps.Collect(c.Fields.All())
	if c.Fields = (remote.Fields{}); len(c.Body) == 0 {
		c.Body = nil
	}
	return plain{c, fields}
}

var commands = rapid.Custom(func(t *rapid.T) remote.Command {
	c := remote.Command{
		Code:     int(rapid.Int16().Draw(t, "code")),
		Language: remote.Language(rapid.IntRange(0, 13).Draw(t, "language")),
		Version:  int(rapid.Int16().Draw(t, "version")),
		Opaque:   rapid.Int32().Draw(t, "opaque"),
		Flag:     rapid.Int32().Draw(t, "flag"),
		Remark:   rapid.String().Draw(t, "remark"),
		Encoding: rapid.SampledFrom([]remote.Encoding{remote.Binary, remote.JSON}).Draw(t, "encoding"),
		Body:     rapid.SliceOf(rapid.Byte()).Draw(t, "body"),
	}
	for range rapid.IntRange(0, 8).Draw(t, "fields") {
		c.Fields = c.Fields.With(rapid.String().Draw(t, "name"), rapid.String().Draw(t, "value"))
	}
	return c
})

func TestFramesSurviveAStreamInBothEncodings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(commands, 1, 5).Draw(t, "commands")
		var stream []byte
		for _, c := range sent {
			var err error
			stream, err = remote.AppendFrame(stream, &c)
			noError(t, err)
		}
		frames := remote.NewFrameReader(iotest.OneByteReader(bytes.NewReader(stream)))
		got := make([]remote.Command, len(sent))
		for i := range got {
			var err error
			got[i], err = frames.Read()
			noError(t, err)
		}
		for i := range got { // only now, so that a later frame could have overwritten an earlier
			equal(t, plainOf(got[i]), plainOf(sent[i]))
		}
		_, err := frames.Read()
		isError(t, err, io.EOF)
	})
}

func TestLongBodiesSurviveReadsThatRunIntoTheNextFrames(t *testing.T) {
	noise := make([]byte, 80<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sizes := rapid.OneOf(rapid.IntRange(1, 600), rapid.IntRange(15<<10, 70<<10))
	rapid.Check(t, func(t *rapid.T) {
		var sent [][]byte
		var stream []byte
		for i, size := range rapid.SliceOfN(sizes, 1, 12).Draw(t, "bodies") {
			sent = append(sent, noise[i:][:size])
			stream = append(stream, encode(t, remote.Command{Body: sent[i]})...)
		}
		var reads []io.Reader
		for read := range slices.Chunk(stream, rapid.IntRange(100, 200<<10).Draw(t, "read")) {
			reads = append(reads, bytes.NewReader(read))
		}
		frames := remote.NewFrameReader(iotest.DataErrReader(io.MultiReader(reads...)))
		if rapid.Bool().Draw(t, "whole reads") { // DataErrReader gives 1 KiB at a time
			frames = remote.NewFrameReader(io.MultiReader(reads...))
		}
		for i, want := range sent {
			got, err := frames.Read()
			noError(t, err)
			if !bytes.Equal(got.Body, want) || cap(got.Body) != len(want) {
				t.Fatalf("body %d has %d bytes of %d, and room for %d", i, len(got.Body), len(want), cap(got.Body))
			}
		}
		_, err := frames.Read()
		isError(t, err, io.EOF)
	})
}

func TestHeadersHaveRocketMQsLayout(t *testing.T) {
	c := remote.Command{
		Code: remote.GetRoute, Language: remote.LanguageGo, Version: 479, Opaque: 7,
		Header: remote.TopicHeader{Topic: "orders"}, Body: []byte("body"),
	}
	equal(t, encode(t, c), rawFrame(wireBinary, "\x00\x69\x09\x01\xdf\x00\x00\x00\x07\x00\x00\x00\x00"+
		"\x00\x00\x00\x00"+"\x00\x00\x00\x11\x00\x05topic\x00\x00\x00\x06orders", "body"))

	c.Encoding = remote.JSON
	equal(t, encode(t, c), rawFrame(wireJSON, `{"code":105,"extFields":{"topic":"orders"},"flag":0,"language":"GO","opaque":7,"version":479}`, "body"))
}

func TestACodeTooLargeForTheBinaryHeaderTravelsAsJSON(t *testing.T) {
	got, err := decode(encode(t, remote.Command{Code: 200050}))
	noError(t, err)
	equal(t, got, remote.Command{Code: 200050, Encoding: remote.JSON})
}

func TestJSONHeadersFromOtherWritersDecode(t *testing.T) {
	got, err := decode(rawFrame(wireJSON, ` { "code" : 17, "serializeTypeCurrentRPC":"JSON", "new":{"a":[1,{"b":null}]},
		"language":"KLINGON", "opaque":-3, "remark":"a \"b\"\n\u4e2d\ud83d\ude00", "extFields":{"n":5,"gone":null,"i":"K\u0001v"} } `, ""))
	noError(t, err)
	equal(t, plainOf(got), plain{
		remote.Command{Code: 17, Language: remote.LanguageOther, Opaque: -3, Remark: "a \"b\"\n中😀", Encoding: remote.JSON},
		map[string]string{"n": "5", "i": "K\x01v"},
	})

	got, err = decode(rawFrame(wireJSON, `{"code":1,"extFields":null,"remark":null}`, ""))
	noError(t, err)
	equal(t, got, remote.Command{Code: 1, Encoding: remote.JSON})
}

var corruptFrames = map[string][]byte{
	"shorter than its prefix":  {0, 0, 0, 3, 0, 0, 0},
	"negative length":          {0xff, 0xff, 0xff, 0xff},
	"an HTTP response":         []byte("HTTP/1.1 400 Bad Request\r\n\r\n"),
	"header longer than frame": {0, 0, 0, 4, 1, 0, 0, 9},
	"unknown encoding":         rawFrame(2, "{}", ""),
	"short binary header":      rawFrame(wireBinary, "\x00\x01", ""),
	"remark past the end":      rawFrame(wireBinary, strings.Repeat("\x00", 13)+"\x7f\xff\xff\xff", ""),
	"field past the end":       rawFrame(wireBinary, strings.Repeat("\x00", 17)+"\x00\x00\x00\x03\x00\x09k", ""),
	"empty JSON header":        rawFrame(wireJSON, "", ""),
	"unfinished JSON":          rawFrame(wireJSON, `{"remark":"a\`, ""),
	"text after JSON":          rawFrame(wireJSON, `{}x`, ""),
	"code beyond 32 bits":      rawFrame(wireJSON, `{"code":4294967296}`, ""),
	"deep nesting":             rawFrame(wireJSON, `{"x":`+strings.Repeat("[", 100)+strings.Repeat("]", 100)+"}", ""),
	"overlong field name":      rawFrame(wireJSON, `{"extFields":{"`+strings.Repeat("k", 1<<15)+`":"v"}}`, ""),
}

func TestCorruptFramesAreRefused(t *testing.T) {
	for name, frame := range corruptFrames {
		t.Run(name, func(t *testing.T) {
			_, err := decode(frame)
			isError(t, err, remote.ErrMalformed)
		})
	}
}

func TestACutFrameIsNeverACommand(t *testing.T) {
	frame := encode(t, remote.Command{Remark: "remark", Body: []byte("body")})
	for size := range frame {
		if _, err := decode(frame[:size]); err == nil {
			t.Errorf("%d of %d bytes decoded", size, len(frame))
		}
	}
	long := encode(t, remote.Command{Body: make([]byte, 100<<10)})
	_, err := decode(long[:len(long)-1])
	isError(t, err, io.ErrUnexpectedEOF)
}

func TestTheFrameLimitHoldsInBothDirections(t *testing.T) {
	body := make([]byte, remote.MaxFrameSize-len(encode(t, remote.Command{}))+1)
	largest := encode(t, remote.Command{Body: body[1:]})
	got, err := decode(largest)
	noError(t, err)
	equal(t, len(got.Body), len(body)-1)

	kept, err := remote.AppendFrame([]byte("earlier"), &remote.Command{Body: body})
	isError(t, err, remote.ErrFrameTooLarge)
	equal(t, string(kept), "earlier")

	_, err = decode(binary.BigEndian.AppendUint32(nil, remote.MaxFrameSize-3)) // its length alone is enough
	isError(t, err, remote.ErrFrameTooLarge)
}

func TestSignatureIsJavas(t *testing.T) {
	for _, encoding := range []remote.Encoding{remote.Binary, remote.JSON} {
		got, err := decode(encode(t, remote.Command{
			Encoding: encoding, Header: remote.QueueHeader{Topic: "orders", QueueID: 3}, Keys: remote.Keys{AccessKey: "ak", SecretKey: "sk"},
			Fields: remote.Fields{}.With("topic", "replaced by the header"),
		}))
		noError(t, err)
		equal(t, plainOf(got).Fields, map[string]string{"AccessKey": "ak", "queueId": "3", "topic": "orders", "Signature": "CM6O6/2jT0P83V55Dc3/h01uQu4="})
	}
}

func TestSignatureCoversTokenAndBody(t *testing.T) {
	keys := remote.Keys{AccessKey: "ak", SecretKey: "hunter2", SecurityToken: "t0k3n"}
	frame := encode(t, remote.Command{Body: []byte("body"), Keys: keys})
	got, err := decode(frame)
	noError(t, err)
	signature := got.Fields.Get(remote.FieldSignature)
	equal(t, remote.Signature(keys.SecretKey, got.Fields, got.Body), signature)
	if slices.Contains([]string{
		remote.Signature(keys.SecretKey, got.Fields.With(remote.FieldSecurityToken, ""), got.Body),
		remote.Signature(keys.SecretKey, got.Fields, nil),
	}, signature) {
		t.Error("the signature holds without the token or the body")
	}
	if printed := fmt.Sprintf("%+v %#[1]v", remote.Command{Keys: keys}); strings.Contains(printed+string(frame), "hunter2") || strings.Contains(printed, "t0k3n") {
		t.Errorf("a secret got out: %s", printed)
	}
}

func FuzzFrameReader(f *testing.F) {
	for _, frame := range corruptFrames {
		f.Add(frame[:min(len(frame), 300)])
	}
	for _, encoding := range []remote.Encoding{remote.Binary, remote.JSON} {
		f.Add(encode(f, remote.Command{Encoding: encoding, Remark: "中", Header: remote.SendHeader{Topic: "t", Properties: "K\x01v"}, Body: []byte("b")}))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		c, err := decode(frame)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || !decoded(t, err) {
			return
		}
		decoded(t, c.Fields.Decode(new(remote.SendHeader)))
		c.Encoding = remote.Binary
		again, err := decode(encode(t, c))
		noError(t, err)
		equal(t, again.Code, c.Code)
		if again.Encoding == remote.Binary {
			equal(t, again.Fields, c.Fields)
		}
	})
}
