//go:build knative

package knative

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/assert"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/knative/node"
)

func checksSenders(s *scene) {
	s.setOIDC("enabled")
	s.Cleanup(func() { s.setOIDC("disabled") })
	s.install(quick + " --set knative.oidc=true --set knative.pingSchedule='*/5 * * * * *'")

	began := time.Now()
	s.awaitFix(expiredWorkload())
	s.awaitDelivery("triage takes the PingSource's ping", began, func(d node.Delivery) bool { return d.Type == event.PingType && d.Status/100 == 2 })

	for _, service := range []string{triage, "workloadgc", "recorder"} {
		stranger := s.shell("kubectl create token default -n " + team + " --audience epilog.dev/epilog/" + service)
		assert.Equal(s, http.StatusUnauthorized, s.post(service, ""), "%s, without a token", service)
		assert.Equal(s, http.StatusForbidden, s.post(service, strings.TrimSpace(stranger)), "%s, with another account's token", service)
	}
}

func (s *scene) setOIDC(value string) {
	s.Helper()
	s.shell(fmt.Sprintf(`kubectl patch configmap config-features -n knative-eventing -p '{"data": {"authentication-oidc": %q}}'`, value))
}

// post sends a ping straight to a Service, and returns the status of the answer.
func (s *scene) post(service, token string) int {
	s.Helper()
	request, err := cehttp.NewHTTPRequestFromEvent(s.ctx, "http://"+node.GatewayIP, event.New(event.PingType, "test", time.Now()))
	s.check(err)
	request.Host = service + ".epilog.svc.cluster.local"
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	return response.StatusCode
}
