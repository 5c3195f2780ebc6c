package event

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// FromBinary reads and validates an event whose attributes are headers with the
// given prefix ("ce-" over HTTP) and whose data is the body. It keeps the body.
func FromBinary(prefix string, headers map[string][]string, body []byte) (Event, error) {
	var (
		version string
		given   = make([]attribute, 0, 16)
	)
	for header, values := range headers {
		switch isAttribute := len(header) >= len(prefix) && strings.EqualFold(header[:len(prefix)], prefix); {
		case len(values) == 0:
		case isAttribute && strings.EqualFold(header[len(prefix):], "specversion"):
			version = unescaped(values[0])
		case isAttribute && strings.EqualFold(header[len(prefix):], "datacontenttype"):
			// The binding carries it as Content-Type, which alone describes the body.
		case isAttribute:
			given = append(given, attribute{strings.ToLower(header[len(prefix):]), values})
		case strings.EqualFold(header, "content-type") && values[0] != "":
			given = append(given, attribute{"datacontenttype", values})
		}
	}
	e, err := ofVersion(version)
	if err != nil {
		return Event{}, err
	}
	// In order, so that an event with two faults always gets the same answer.
	slices.SortFunc(given, func(a, b attribute) int { return strings.Compare(a.name, b.name) })
	for _, each := range given {
		if err := each.set(&e); err != nil {
			return Event{}, err
		}
	}
	if len(body) > 0 {
		e.DataEncoded = body
	}
	return e, validate(&e)
}

type attribute struct {
	name   string
	values []string
}

func (a attribute) set(e *Event) error {
	if a.name == "datacontenttype" {
		return setText(e, a.name, a.values[0])
	}
	if slices.ContainsFunc(a.values, func(value string) bool { return value != a.values[0] }) {
		return fmt.Errorf("attribute %.80q: is given twice, with different values", a.name)
	}
	text := unescaped(a.values[0])
	if !utf8.ValidString(text) {
		return fmt.Errorf("attribute %.80q: is not UTF-8", a.name)
	}
	return setText(e, a.name, text)
}

// unescaped undoes the binding's quoting and percent-encoding. Many senders skip them, so a stray "%" is just that.
func unescaped(value string) string {
	if strings.HasPrefix(value, `"`) {
		if text, err := strconv.Unquote(value); err == nil {
			value = text
		}
	}
	if text, err := url.PathUnescape(value); err == nil {
		return text
	}
	return value
}
