package remote

import (
	"errors"
	"fmt"
	"slices"
)

// ErrMalformed matches every error about bytes that do not decode.
var ErrMalformed = errors.New("malformed")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Command is one frame: a request or a response.
type Command struct {
	Code     int
	Language Language
	Version  int
	Opaque   int32 // pairs a response with its request
	Flag     int32
	Remark   string
	Encoding Encoding
	listing  bool // it is a reply that may have up to MaxListingSize

	// Header is one of this package's header structs, or a pointer to one. It
	// is for sending: its fields are written after those of Fields.
	Header any

	// Fields is the header of a received command.
	Fields Fields

	Body []byte

	// Parts follow Body in a command that is sent, so the caller need not join them.
	Parts [][]byte

	// Keys, if set, sign the command as it is encoded.
	Keys Keys

	// Caller, if set, lets [Conn.FailCaller] find the command. It must be comparable, and is not sent.
	Caller any
}

// Bits of Command.Flag.
const (
	FlagResponse = 1
	FlagOneway   = 2
)

// IsResponse reports whether c answers a request.
func (c *Command) IsResponse() bool { return c.Flag&FlagResponse != 0 }

// IsOneway reports whether c is a request that gets no answer.
func (c *Command) IsOneway() bool { return c.Flag&FlagOneway != 0 }

func (c *Command) bodySize() int {
	size := len(c.Body)
	for _, part := range c.Parts {
		size += len(part)
	}
	return size
}

// Encoding is the format of a frame's header. Each frame names its own.
type Encoding uint8

// Every broker reads both.
const (
	Binary Encoding = iota
	JSON
)

// Language is the implementation language that a peer announces.
type Language uint8

// The languages that this module announces or treats specially.
const (
	LanguageJava  Language = 0
	LanguageOther Language = 7
	LanguageGo    Language = 9
)

var languageNames = [...]string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = LanguageOther
	}
	return languageNames[l]
}

func parseLanguage(name []byte) Language {
	if i := slices.IndexFunc(languageNames[:], func(known string) bool { return known == string(name) }); i >= 0 {
		return Language(i)
	}
	return LanguageOther
}
