package event

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// FromBinary reads and validates an event whose attributes are headers with the
// given prefix ("ce-" over HTTP) and whose data is the body. It keeps the body.
func FromBinary(prefix string, headers map[string][]string, body []byte) (Event, error) {
	var version string
	for header, values := range headers {
		if strings.EqualFold(header, prefix+"specversion") && len(values) > 0 {
			version = unescaped(values[0])
		}
	}
	e, err := ofVersion(version)
	if err != nil {
		return Event{}, err
	}
	for _, header := range slices.Sorted(maps.Keys(headers)) {
		values := headers[header]
		name, isAttribute := strings.CutPrefix(strings.ToLower(header), prefix)
		switch {
		case len(values) == 0 || name == "specversion":
		case isAttribute && name == "datacontenttype":
			// The binding carries it as Content-Type, which alone describes the body.
		case isAttribute:
			err = setHeader(&e, name, values)
		case name == "content-type" && values[0] != "":
			err = setText(&e, "datacontenttype", values[0])
		}
		if err != nil {
			return Event{}, err
		}
	}
	if len(body) > 0 {
		e.DataEncoded = body
	}
	return e, validate(&e)
}

func setHeader(e *Event, name string, values []string) error {
	if slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return fmt.Errorf("attribute %.80q: is given twice, with different values", name)
	}
	text := unescaped(values[0])
	if !utf8.ValidString(text) {
		return fmt.Errorf("attribute %.80q: is not UTF-8", name)
	}
	return setText(e, name, text)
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
