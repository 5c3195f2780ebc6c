package event

import (
	"net/url"
	"strings"
)

// FromBinary reads and validates an event whose attributes are headers with the
// given prefix ("ce-" over HTTP) and whose data is the body. It keeps the body.
func FromBinary(prefix string, headers map[string][]string, body []byte) (Event, error) {
	var version string
	for header, values := range headers {
		if strings.EqualFold(header, prefix+"specversion") && len(values) > 0 {
			version = values[0]
		}
	}
	e, err := ofVersion(version)
	if err != nil {
		return Event{}, err
	}
	for header, values := range headers {
		name, isAttribute := strings.CutPrefix(strings.ToLower(header), prefix)
		switch {
		case len(values) == 0 || name == "specversion":
		case isAttribute:
			err = setText(&e, name, unescaped(values[0]))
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

// unescaped undoes the binding's percent-encoding. Many senders skip it, so a stray "%" is just that.
func unescaped(value string) string {
	if text, err := url.PathUnescape(value); err == nil {
		return text
	}
	return value
}
