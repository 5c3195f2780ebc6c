package writer

import (
	"sync"

	"github.com/epilog-k8s/epilog/shared/fault"
)

// MaxConcurrency is the most writes that a session has in flight.
const MaxConcurrency = 16

// pacer lets writes through in batches of 1, 2, 4 and so on. A batch with an
// error in it does not grow the next, and push-back from the server halves it.
// A slot is refilled as soon as it is free, so one slow write holds up no other.
type pacer struct {
	mu       sync.Mutex
	vacancy  *sync.Cond
	limit    int
	inFlight int
	streak   int // successes since the limit last changed or a write failed
}

func newPacer() *pacer {
	p := &pacer{limit: 1}
	p.vacancy = sync.NewCond(&p.mu)
	return p
}

func (p *pacer) enter() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.inFlight >= p.limit {
		p.vacancy.Wait()
	}
	p.inFlight++
}

func (p *pacer) leave(outcome fault.Cause) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	switch outcome {
	case "", fault.Gone:
		if p.streak++; p.streak >= p.limit {
			p.limit, p.streak = min(2*p.limit, MaxConcurrency), 0
		}
	case fault.Throttled, fault.ServerError, fault.Unreachable:
		p.limit, p.streak = max(p.limit/2, 1), 0
	default:
		p.streak = 0
	}
	p.vacancy.Broadcast()
}
