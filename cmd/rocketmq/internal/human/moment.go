package human

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// MomentForms describes what [ParseMoment] takes.
const MomentForms = `"first", "last", an age such as 90m or 2d, a local "2026-01-31 08:00", RFC 3339, or epoch milliseconds`

var localLayouts = []string{
	time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	"2006-01-02#15:04:05.000", // mqadmin's, once its last colon is a point
}

// ParseMoment reads a time. Blank text is the zero time.
func ParseMoment(typed string, now time.Time) (time.Time, error) {
	text := strings.ToUpper(strings.Join(strings.Fields(typed), " "))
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
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return t, nil
	}
	if last := strings.LastIndex(text, ":"); strings.Contains(text, "#") && last >= 0 {
		text = text[:last] + "." + text[last+1:]
	}
	for _, layout := range localLayouts {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.80q is not a time; write %s", typed, MomentForms)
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
