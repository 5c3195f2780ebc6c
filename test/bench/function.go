package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/test/controlplane"
	"github.com/epilog-k8s/epilog/test/fixture"
	"github.com/epilog-k8s/epilog/test/product"
)

// idleAfter is how long a function rests before its memory is read.
const idleAfter = time.Second

// functions builds work for each. The event is about the last object.
var functions = []struct {
	name string
	work func(i int) []fixture.Builder
}{
	{"podfinalizer", func(i int) []fixture.Builder { return append(groupWithFailure(i), member(i, "replacement").Gated()) }},
	{"slicereplacer", func(i int) []fixture.Builder {
		name := fmt.Sprintf("elastic-%d", i)
		job := fixture.Job(name)
		return []fixture.Builder{job, fixture.Slice(name+"-old", job).Reserved(), fixture.Slice(name+"-new", job).Replaces(name + "-old").Reserved()}
	}},
	{"workloadgc", func(i int) []fixture.Builder { return []fixture.Builder{finishedWorkload(fmt.Sprint(i), smallSpec)} }},
}

// measureFunction starts each function again and again, with an event waiting that calls for a change.
func measureFunction(ctx context.Context, l *lab) error {
	return l.onFreshCluster(ctx, func(s site) error {
		starts := l.scaled(10)
		for _, f := range functions {
			l.progress("starting %s %d times", f.name, starts)
			path, err := controlplane.Build(ctx, "./functions/"+f.name)
			if err != nil {
				return err
			}
			answered, idle := make([]float64, starts), make([]float64, starts)
			for i := range starts {
				request, err := stageEvent(ctx, s, f.work(i))
				if err != nil {
					return err
				}
				if answered[i], idle[i], err = coldStart(ctx, l, s, path, request); err != nil {
					return err
				}
			}
			l.record(sprintf("%s, exec to first change answered, %d starts: median", f.name, starts), figure{median(answered), millis}, atMost(100))
			l.record(f.name+", idle after that: median RSS", figure{median(idle), mebibytes}, under(30))
		}
		return nil
	})
}

func stageEvent(ctx context.Context, s site, work []fixture.Builder) (wire, error) {
	if err := s.Create(ctx, work...); err != nil {
		return nil, err
	}
	obj, err := s.Get(ctx, work[len(work)-1])
	if err != nil {
		return nil, err
	}
	return encode(ctx, product.Resource(handler.Updated, obj))
}

func coldStart(ctx context.Context, l *lab, s site, path string, request wire) (answeredMillis, idleMiB float64, err error) {
	url, err := controlplane.ClosedURL()
	if err != nil {
		return 0, 0, err
	}
	_, address, _ := strings.Cut(url, "://")

	began := time.Now()
	function, err := l.start(l.command(ctx, s.Kubeconfig, path, "-A", "--apply", expiring, "--listen", address))
	if err != nil {
		return 0, 0, err
	}
	defer function.stop()
	var conn net.Conn
	if err := wait.PollUntilContextTimeout(ctx, time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil, nil
	}); err != nil {
		return 0, 0, function.failed(err)
	}
	defer conn.Close()
	if err := exchange(conn, bufio.NewReader(conn), request); err != nil {
		return 0, 0, function.failed(err)
	}
	answeredMillis = time.Since(began).Seconds() * 1000
	if !strings.Contains(function.output(), `"state":"applied"`) {
		return 0, 0, function.failed(fmt.Errorf("the event to %s changed nothing", address))
	}

	time.Sleep(idleAfter)
	idleMiB, err = procMiB(fmt.Sprintf("/proc/%d/status", function.cmd.Process.Pid), "VmRSS")
	return answeredMillis, idleMiB, err
}
