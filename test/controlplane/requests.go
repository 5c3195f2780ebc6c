package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// RequestCounts is a snapshot of the requests that the API server has finished
// since it last started, for all clients and whatever their outcome.
type RequestCounts struct {
	series []requestSeries
	// WorkloadWebhookCalls is how often it has called one of [WorkloadWebhooks].
	WorkloadWebhookCalls int
}

type requestSeries struct {
	resource, verb string
	count          int
}

// Requests reads the API server's apiserver_request_total.
func (c *Cluster) Requests(ctx context.Context) (RequestCounts, error) {
	metrics, err := c.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return RequestCounts{}, fmt.Errorf("get API server's metrics: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(metrics))
	if err != nil {
		return RequestCounts{}, fmt.Errorf("parse API server's metrics: %w", err)
	}

	var counts RequestCounts
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		series := requestSeries{count: int(metric.GetCounter().GetValue())}
		for _, label := range metric.GetLabel() {
			switch label.GetName() {
			case "resource":
				series.resource = label.GetValue()
			case "verb":
				series.verb = label.GetValue()
			}
		}
		counts.series = append(counts.series, series)
	}
	for _, metric := range families["apiserver_admission_webhook_request_total"].GetMetric() {
		for _, label := range metric.GetLabel() {
			if label.GetName() == "name" && slices.Contains(WorkloadWebhooks, label.GetValue()) {
				counts.WorkloadWebhookCalls += int(metric.GetCounter().GetValue())
			}
		}
	}
	return counts, nil
}

// Count returns the requests to a resource, such as "pods", and its subresources.
// Verbs are the metric's, in either case: GET, LIST, WATCH, POST, PUT, PATCH, APPLY
// and DELETE. With none given, all but WATCH count.
func (r RequestCounts) Count(resource string, verbs ...string) int {
	counted := func(verb string) bool {
		if len(verbs) == 0 {
			return verb != "WATCH"
		}
		return slices.ContainsFunc(verbs, func(wanted string) bool { return strings.EqualFold(wanted, verb) })
	}
	total := 0
	for _, series := range r.series {
		if series.resource == resource && counted(series.verb) {
			total += series.count
		}
	}
	return total
}

// Writes returns the attempts to change a resource or its subresources.
func (r RequestCounts) Writes(resource string) int {
	return r.Count(resource, "POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")
}
