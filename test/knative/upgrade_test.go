//go:build knative

package knative

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/epilog-k8s/epilog/test/knative/client"
)

// firstChart is an unedited copy of the chart at commit 2f6dd0a. It is given today's images.
const firstChart = "test/knative/testdata/2f6dd0a"

func upgradesTheFirstRelease(s *scene) {
	s.uninstall()
	s.documented(exemption)
	s.shell("helm install epilog " + firstChart + " -n epilog --create-namespace" + usual +
		` --set image.repository=$KO_DOCKER_REPO --set-string image.tag=$(sed -n 's/^appVersion: //p' config/chart/Chart.yaml)` +
		" --set maxChangesPerHour=100,handlers='{podfinalizer,workloadgc}'")
	s.awaitWorking()
	s.awaitFix(expiredWorkload())
	s.ping()
	s.shell("epilog pause")
	s.check(s.AwaitZero(s.ctx))
	s.await("the handlers have stored their state and gone", func() error {
		if s.shell("kubectl get pods -n epilog -l serving.knative.dev/service -o name") != "" {
			return errors.New("a pod is still stopping")
		}
		return nil
	})
	values, stored := s.values(), s.stored()
	assert.Contains(s, stored["epilog-workloadgc"]["apply.all"], "lastSweep")
	assert.Contains(s, stored["epilog-budget"], "ledger")
	assert.Equal(s, "true", stored["epilog-brakes"]["paused"])

	// The brakes leave the chart only with the second upgrade.
	for range 2 {
		s.documented("helm upgrade epilog config/chart -n epilog --reuse-values -f")
	}
	s.awaitWorking()
	assert.Equal(s, values, s.values())
	for name, data := range stored {
		assert.Subset(s, s.stored()[name], data, name)
	}
	assert.Equal(s, "podfinalizer triage workloadgc", s.shell("kubectl get ksvc -n epilog -o jsonpath='{.items[*].metadata.name}'"))

	began, old := time.Now(), expired(unique("old"))
	s.create(old)
	s.ping()
	s.awaitLog(triage, "a change is not made")
	assert.Empty(s, s.deliveries(began, toHandlers), "a paused handler is not woken")

	s.shell("epilog resume")
	s.pingUntilThereIsWork()
	s.awaitWrite(began, "workloadgc", "delete", old)
}

// values returns those that the user has given, but for the images, which an upgrade renews.
func (s *scene) values() map[string]json.RawMessage {
	s.Helper()
	var values map[string]json.RawMessage
	s.check(json.Unmarshal([]byte(s.shell("helm get values epilog -n epilog -o json")), &values))
	delete(values, "image")
	return values
}

// stored returns the data of epilog's ConfigMaps that have any, by name.
func (s *scene) stored() map[string]map[string]string {
	s.Helper()
	configMaps, err := s.Clientset.CoreV1().ConfigMaps(client.Namespace).List(s.ctx, metav1.ListOptions{})
	s.check(err)
	data := map[string]map[string]string{}
	for _, configMap := range configMaps.Items {
		if strings.HasPrefix(configMap.Name, "epilog-") && len(configMap.Data) > 0 {
			data[configMap.Name] = configMap.Data
		}
	}
	return data
}
