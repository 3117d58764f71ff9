package human

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container or Windows may have no zone files

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// MomentForms describes what [ParseMoment] takes.
const MomentForms = `"first", "last", an age such as 90m or 2d, "2026-01-31 08:00" with or without a zone (UTC, +08:00, Asia/Shanghai), RFC 3339, or epoch milliseconds`

// Time is local with its zone, and "unknown" for the zero time. [ParseMoment] reads it back.
func Time(t time.Time) string { return TimeIn(t, time.Local) }

// PreciseTime is [Time] with milliseconds.
func PreciseTime(t time.Time) string { return PreciseTimeIn(t, time.Local) }

// TimeIn is [Time] in another zone.
func TimeIn(t time.Time, zone *time.Location) string {
	if t.IsZero() {
		return "unknown"
	}
	return withZone(t.In(zone), time.DateTime)
}

// PreciseTimeIn is [PreciseTime] in another zone.
func PreciseTimeIn(t time.Time, zone *time.Location) string {
	if t.UnixMilli() <= 0 {
		return "unknown"
	}
	return withZone(t.In(zone), time.DateTime+".000")
}

// withZone writes an offset and no abbreviation, since CST is both Chicago's and Shanghai's.
func withZone(t time.Time, layout string) string {
	if _, offset := t.Zone(); offset == 0 {
		return t.Format(layout) + " UTC"
	}
	return t.Format(layout + " -07:00")
}

// Future points out a time that is still to come, which is usually one typed in the wrong zone.
// It is empty for any other, and for [admin.End].
func Future(t, now time.Time) string {
	if !t.After(now) || t.Equal(admin.End) {
		return ""
	}
	ahead := max(t.Sub(now).Round(time.Second), time.Second).String()
	if days := (t.Unix() - now.Unix()) / (24 * 60 * 60); days > 1 {
		ahead = Count(days, "day")
	}
	return TimeIn(t, now.Location()) + " is " + ahead + " in the future"
}

var clockLayouts = []string{
	time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	"2006-01-02#15:04:05.000", // mqadmin's, once its last colon is a point
}

// clockAndZone splits a date, with its time of day if it has one, from what follows.
var clockAndZone = regexp.MustCompile(`^(\d{4}-\d\d-\d\d(?:[ Tt#]\d\d?:[\d:.,]+)?) ?(.*)$`)

// ParseMoment reads a time. One without a zone is in that of now, and blank text is the zero time.
func ParseMoment(typed string, now time.Time) (time.Time, error) {
	spaced := strings.Join(strings.Fields(typed), " ")
	text := strings.ToUpper(spaced)
	switch text {
	case "":
		return time.Time{}, nil
	case "FIRST":
		return admin.Beginning, nil
	case "LAST":
		return admin.End, nil
	case "NOW":
		return now, nil
	}
	if age, ok := parseAge(strings.ToLower(text)); ok {
		return now.Add(-age), nil
	}
	// Other numbers could be seconds or a date, and a wrong guess would move a group by decades.
	if millis, err := strconv.ParseUint(text, 10, 63); err == nil && len(text) == 13 {
		return time.UnixMilli(int64(millis)), nil
	}
	if parts := clockAndZone.FindStringSubmatch(spaced); parts != nil {
		zone := now.Location()
		if parts[2] != "" {
			var err error
			if zone, err = ParseZone(parts[2]); err != nil {
				return time.Time{}, err
			}
		}
		if t, ok := parseClock(strings.ToUpper(parts[1]), zone); ok {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.80q is not a time; write %s", typed, MomentForms)
}

func parseClock(text string, zone *time.Location) (time.Time, bool) {
	if last := strings.LastIndex(text, ":"); strings.Contains(text, "#") && last >= 0 {
		text = text[:last] + "." + text[last+1:]
	}
	for _, layout := range clockLayouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

var (
	zoneOffset = regexp.MustCompile(`^(?:UTC|GMT)? ?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?$`)
	zoneWord   = regexp.MustCompile(`[A-Za-z]+`)
)

// ParseZone reads UTC, an offset such as +08:00 or UTC+8, or a name such as Asia/Shanghai.
// It refuses abbreviations such as CST, most of which stand for several zones.
func ParseZone(typed string) (*time.Location, error) {
	name := strings.TrimSpace(typed)
	upper := strings.ToUpper(name)
	if upper == "Z" || upper == "UTC" || upper == "GMT" {
		return time.UTC, nil
	}
	if parts := zoneOffset.FindStringSubmatch(upper); parts != nil {
		offset, err := time.ParseDuration(parts[1] + parts[2] + "h0" + parts[3] + "m")
		return time.FixedZone(upper, int(offset.Seconds())), err
	}
	if strings.Contains(name, "/") {
		capitalized := zoneWord.ReplaceAllStringFunc(upper, func(word string) string { return word[:1] + strings.ToLower(word[1:]) })
		for _, spelling := range []string{name, capitalized} {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("%.80q is not a time zone; write UTC, an offset such as +08:00, or a name such as Asia/Shanghai", typed)
}

func parseAge(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(strings.TrimPrefix(strings.TrimSuffix(text, "ago"), "-"), " ", "")
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(digits, 10, 14)
		return time.Duration(days) * 24 * time.Hour, err == nil
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && text != "0" && text[0] != '+' && text[0] != '-'
}

// IsEmptySpan reports whether a span ends no later than it begins, as when two ages were typed the wrong way round.
func IsEmptySpan(span admin.Span) bool { return !span.To.IsZero() && !span.From.Before(span.To) }
