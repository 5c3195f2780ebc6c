package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const (
	// Most of a task is waiting for a consistent listing, so there are many workers.
	queueWorkers = 64

	// A failed task is retried ten times, which takes four minutes or more. After that it is the sweeps' business.
	firstRetry = 250 * time.Millisecond
	lastRetry  = time.Minute
	maxRetries = 10
)

// Queue does tasks when they fall due, and retries those that fail. It holds
// names only, and nothing that a sweep would not find again if it were lost.
type Queue struct {
	dispatcher *Dispatcher
	log        *slog.Logger
	tasks      workqueue.TypedDelayingInterface[Task]
	retries    workqueue.TypedRateLimiter[Task]
	rests      rests
}

// NewQueue returns a queue for work within the dispatcher's horizon.
func (d *Dispatcher) NewQueue(log *slog.Logger) *Queue {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[Task](firstRetry, lastRetry)
	return &Queue{dispatcher: d, log: log, tasks: workqueue.NewTypedDelayingQueue[Task](), retries: retries}
}

// Add never blocks.
func (q *Queue) Add(tasks ...Due) {
	for _, due := range tasks {
		if wait := due.At.Sub(q.dispatcher.Writer.Now()); wait <= q.dispatcher.Horizon {
			q.tasks.AddAfter(due.Task, wait)
		}
	}
}

// Run works until ctx ends.
func (q *Queue) Run(ctx context.Context) {
	defer context.AfterFunc(ctx, q.tasks.ShutDown)()
	var workers sync.WaitGroup
	for range queueWorkers {
		workers.Go(func() { q.work(ctx) })
	}
	workers.Wait()
}

func (q *Queue) work(ctx context.Context) {
	for {
		task, closed := q.tasks.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if rest := q.rests.remaining(task, time.Now()); rest > 0 {
			q.tasks.AddAfter(task, rest)
		} else {
			q.do(ctx, task)
		}
		q.tasks.Done(task)
	}
}

func (q *Queue) do(ctx context.Context, task Task) {
	outcome := q.dispatcher.Do(ctx, Due{Task: task})
	outcome.Log(q.log, "")
	if !q.dispatcher.RunsJobs(task) { // a Job's pods wait for each decision
		q.rests.earn(task, outcome.found, time.Now())
	}
	q.Add(outcome.Later...)
	if outcome.Retry == nil || q.retries.NumRequeues(task) >= maxRetries || outcome.Retry.RetryAfter > q.dispatcher.Horizon {
		q.retries.Forget(task)
		return
	}
	q.tasks.AddAfter(task, max(q.retries.When(task), outcome.Retry.RetryAfter))
}
