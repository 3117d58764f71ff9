package producer

import "github.com/rocketmqgo/rocketmq-go/internal/enum"

// Compression is a format for message bodies. Consumers need no setting for it.
type Compression int

// The official Go client reads only Zlib.
const (
	Zlib Compression = iota
	LZ4
	Zstd
	NoCompression
)

var compressions = enum.NewSet("Compression",
	enum.Of(Zlib, "Zlib"),
	enum.Of(LZ4, "LZ4"),
	enum.Of(Zstd, "Zstd"),
	enum.Of(NoCompression, "NoCompression", "none", "off"),
)

// String returns the name of the constant.
func (c Compression) String() string { return enum.Name(compressions, c) }

// MarshalText returns the name of the constant.
func (c Compression) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText takes the name of a constant, or "none", in any letter case.
func (c *Compression) UnmarshalText(text []byte) error { return compressions.Parse(c, text) }
