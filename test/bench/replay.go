package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/epilog-k8s/epilog/test/controlplane"
)

// measureReplay pipes the recording, retold again and again, into `epilog replay` on one core.
// Each telling has a namespace and an hour of its own, and deletes what it made, so few objects are alive at once.
func measureReplay(ctx context.Context, l *lab) error {
	story, err := recordedStory()
	if err != nil {
		return err
	}
	return l.repeat(func() error { return replayFewAndMany(ctx, l, story) })
}

func replayFewAndMany(ctx context.Context, l *lab, story string) error {
	length := strings.Count(story, "\n")
	for _, events := range []int{100_000, 1_000_000} {
		tellings := max(l.scaled(events)/length, 1)
		l.progress("replaying %d events", tellings*length)
		cmd := l.epilog(ctx, os.DevNull, "replay", "-")
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
		pipe, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		began := time.Now()
		epilog, err := l.start(cmd)
		if err != nil {
			return err
		}
		go retell(pipe, story, tellings)
		peak, err := epilog.peakMiB()
		if err != nil {
			return err
		}
		rate := float64(tellings*length) / time.Since(began).Seconds()
		if want := fmt.Sprintf(": %d planned.", 5*tellings); !strings.Contains(epilog.output(), want) {
			return epilog.failed(fmt.Errorf("the tally is not %q", want))
		}
		what := sprintf("replay, %d events of %.1f KB, one core", tellings*length, float64(len(story))/float64(length)/1000)
		l.record(what+": rate", figure{rate, perSecond}, atLeast(20_000))
		l.record(what+": peak RSS", figure{peak, mebibytes}, noTarget)
	}
	return nil
}

var (
	aboutObject = regexp.MustCompile(`"subject":"[^"]*"`)
	eventType   = regexp.MustCompile(`resource\.(add|update)"`)
)

// recordedStory is the recording, and then a delete event for each object that it leaves alive.
func recordedStory() (string, error) {
	recording, err := os.ReadFile(filepath.Join(controlplane.Root(), "examples", "resource-mode.jsonl"))
	story := string(recording)
	for line := range strings.Lines(string(recording)) {
		last := strings.LastIndex(string(recording), aboutObject.FindString(line))
		if strings.HasPrefix(string(recording)[strings.LastIndex(string(recording)[:last], "\n")+1:], line) && eventType.MatchString(line) {
			story += eventType.ReplaceAllString(line, `resource.delete"`)
		}
	}
	return story, err
}

func retell(pipe io.WriteCloser, story string, tellings int) {
	defer pipe.Close()
	const hour = "2027-01-01T06"
	first, _ := time.Parse("2006-01-02T15", hour)
	for i := range tellings {
		text := strings.ReplaceAll(story, "team-a", "team-"+strconv.Itoa(i))
		text = strings.ReplaceAll(text, hour, first.Add(time.Duration(i)*time.Hour).Format("2006-01-02T15"))
		if _, err := io.WriteString(pipe, text); err != nil {
			return // epilog has ended, and will say why
		}
	}
}
