package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// tick is the unit of the times in /proc/PID/stat.
const tick = 10 * time.Millisecond

// cpuTime returns what a process has used so far, in user and system mode.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var total time.Duration
	for _, field := range afterName[11:13] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return 0, err
		}
		total += time.Duration(ticks) * tick
	}
	return total, nil
}

// cpuTimeOf returns what a process uses during some work.
func cpuTimeOf(pid int, work func() error) (time.Duration, error) {
	before, err := cpuTime(pid)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := cpuTime(pid)
	return after - before, err
}

// bytesRead returns what a process has read so far, from sockets and files alike.
func bytesRead(pid int) (float64, error) {
	value, err := procField(fmt.Sprintf("/proc/%d/io", pid), "rchar")
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(value, 64)
}

// highWaterMiB returns a running process's highest resident memory.
// VmHWM starts afresh at exec; rusage would count the parent's memory at fork.
func highWaterMiB(pid int) (float64, error) {
	return procMiB(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
}

// awaitIdle returns once the processes together use under a tenth of a core.
func awaitIdle(ctx context.Context, pids ...int) error {
	const window = 500 * time.Millisecond
	before := -window
	return wait.PollUntilContextTimeout(ctx, window, 10*patience, true, func(context.Context) (bool, error) {
		var total time.Duration
		for _, pid := range pids {
			used, err := cpuTime(pid)
			if err != nil {
				return false, err
			}
			total += used
		}
		idle := total-before < window/10
		before = total
		return idle, nil
	})
}

// rest waits for the API server to be idle and has it collect its garbage, so that no contender pays for another's.
func (s site) rest(ctx context.Context) error {
	// Retiring Kueue changes the CRD, and the next request then has the API server cache every Workload anew.
	if err := s.Cluster.Client.List(ctx, &kueueapi.WorkloadList{}, client.Limit(1)); err != nil {
		return err
	}
	if err := awaitIdle(ctx, s.APIServerPID()); err != nil {
		return err
	}
	return s.Clientset.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(ctx).Error()
}

// load is what some work cost the API server.
type load struct {
	cpu, wall              time.Duration
	requests, webhookCalls int
}

func (s site) loadOf(ctx context.Context, work func() error) (load, error) {
	requestsBefore, callsBefore, err := s.objectRequests(ctx)
	if err != nil {
		return load{}, err
	}
	began := time.Now()
	cpu, err := cpuTimeOf(s.APIServerPID(), work)
	if err != nil {
		return load{}, err
	}
	wall := time.Since(began)
	requests, calls, err := s.objectRequests(ctx)
	return load{cpu, wall, requests - requestsBefore, calls - callsBefore}, err
}

// bystand is another client of the API server, which reads one small object twenty times a second.
// Stopping it gives the time of each read, in milliseconds.
func (s site) bystand(ctx context.Context) (stop func() ([]float64, error)) {
	var samples []float64
	polling, cancel := context.WithCancel(ctx)
	failed := make(chan error, 1)
	go func() {
		failed <- wait.PollUntilContextCancel(polling, 50*time.Millisecond, true, func(context.Context) (bool, error) {
			began := time.Now()
			err := s.Clientset.CoreV1().RESTClient().Get().Namespace("default").Resource("services").Name("kubernetes").Do(ctx).Error()
			samples = append(samples, time.Since(began).Seconds()*1000)
			return false, err
		})
	}()
	return func() ([]float64, error) {
		cancel()
		if err := <-failed; !wait.Interrupted(err) {
			return nil, fmt.Errorf("another client's read: %w", err)
		}
		return samples, nil
	}
}
