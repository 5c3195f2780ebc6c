package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// describeSetting names the hardware and versions, without which the figures mean little.
func describeSetting(ctx context.Context, epilog string, scale float64) (string, error) {
	cpu, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		cpu = "an unnamed CPU"
	}
	memory, err := procMiB("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}

	programs := []string{epilog}
	for _, name := range []string{"kube-apiserver", "etcd"} {
		path, err := controlplane.Tool(ctx, name)
		if err != nil {
			return "", err
		}
		programs = append(programs, path)
	}
	var versions []string
	for _, path := range programs {
		output, err := exec.CommandContext(ctx, path, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("%s --version: %w", path, err)
		}
		first, _, _ := strings.Cut(string(output), "\n")
		versions = append(versions, strings.NewReplacer(" version", "", " Version:", "").Replace(first))
	}

	setting := fmt.Sprintf("%d cores of %s, %.1f GiB, %s/%s, shared by all processes; %s, %s",
		runtime.GOMAXPROCS(0), cpu, memory/1024, runtime.GOOS, runtime.GOARCH, strings.Join(versions, ", "), runtime.Version())
	if scale != 1 {
		setting += fmt.Sprintf("\nCounts are scaled by %g. The targets are meant for full size.", scale)
	}
	return setting, nil
}

// procField returns the value of the first "name: value" line of a file under /proc.
func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procMiB(path, name string) (float64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib / 1024, err
}
