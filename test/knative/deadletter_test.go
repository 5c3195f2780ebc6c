//go:build knative

package knative

import (
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/epilog-k8s/epilog/shared/event"
	"github.com/epilog-k8s/epilog/test/knative/client"
	"github.com/epilog-k8s/epilog/test/knative/node"
)

func replaysADeadLetter(s *scene) {
	s.install(quick)
	old := expired(unique("old")).Released().Annotate("epilog.dev/hold", "true")
	s.create(old)
	s.check(s.AwaitSources(s.ctx))
	s.check(s.AwaitZero(s.ctx, triage))
	counted := s.deadLettersCounted()

	// A webhook that answers nonsense makes each delete fail, so workloadgc refuses every delivery.
	mend, err := s.Mutate(s.ctx, workloads, admissionregistrationv1.Delete, team, func(*admissionv1.AdmissionRequest) string { return "nonsense" })
	s.check(err)
	began := time.Now()
	s.shell("kubectl annotate workload -n " + team + " " + old.API().GetName() + " epilog.dev/hold-")
	letter := s.awaitDelivery("the recorder has stored a dead letter", began, func(d node.Delivery) bool {
		return d.Service == "recorder" && d.Status/100 == 2
	})

	assert.Equal(s, event.WorkType, letter.Type)
	attempts := s.deliveries(began, func(d node.Delivery) bool { return d.Service == "workloadgc" && d.ID == letter.ID })
	assert.Len(s, attempts, 5, "one attempt and four retries")
	s.awaitLog(triage, "could not be delivered", letter.ID)
	assert.Greater(s, s.deadLettersCounted(), counted)

	replay := "epilog replay " + node.ClaimDir(client.Dir, client.Namespace, "store") + "/events --since " + began.UTC().Format(time.RFC3339)
	assert.Regexp(s, old.API().GetName()+` +workloadgc +delete +planned`, s.shell(replay+" --live -A --retention 7d"))

	s.check(mend())
	s.await("workloadgc has stopped backing off, and takes the replayed event", func() error {
		sent := time.Now()
		s.shell(replay + " --to " + s.brokerURL())
		taken := s.awaitDelivery("it is taken, or is a dead letter again", sent, func(d node.Delivery) bool { return d.ID == letter.ID && d.Status/100 == 2 })
		if taken.Service != "workloadgc" {
			return errors.New("it is a dead letter again")
		}
		return nil
	})
	s.awaitWrite(began, "workloadgc", "delete", old)
}

var deadLettersTotal = regexp.MustCompile(`(?m)^epilog_dead_letters_total\S* (\d+)`)

func (s *scene) deadLettersCounted() int {
	s.Helper()
	awake, err := s.Awake(s.ctx)
	s.check(err)
	metrics, err := s.Clientset.CoreV1().Pods(client.Namespace).ProxyGet("http", awake[triage][0].Name, "9464", "/metrics", nil).DoRaw(s.ctx)
	s.check(err)
	match := deadLettersTotal.FindSubmatch(metrics)
	if match == nil {
		return 0
	}
	count, err := strconv.Atoi(string(match[1]))
	s.check(err)
	return count
}
