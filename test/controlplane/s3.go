package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

// S3 is a real S3-compatible server, SeaweedFS, with one bucket.
type S3 struct {
	*Process
	endpoint string
}

// S3Environment has the server's credentials, and keeps the AWS SDK from looking for others.
var S3Environment = []string{"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true"}

const s3Identities = `{"identities": [
	{"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin", "Read", "Write", "List"]},
	{"name": "anonymous", "actions": ["Admin", "Write"]}]}`

// StartS3 starts the server on loopback, with its files in dir. It returns once the bucket takes writes.
func StartS3(ctx context.Context, dir string) (*S3, error) {
	weed, err := Tool(ctx, "weed")
	if err != nil {
		return nil, err
	}
	identities := filepath.Join(dir, "identities.json")
	if err := os.WriteFile(identities, []byte(s3Identities), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0",
		"-s3", "-s3.config=" + identities, "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0",
		"-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
	}
	s := &S3{}
	for _, flag := range []string{"master.port", "volume.port", "filer.port", "s3.port"} {
		for _, suffix := range []string{".grpc", ""} {
			port, err := freePort()
			if err != nil {
				return nil, err
			}
			args, s.endpoint = append(args, fmt.Sprintf("-%s%s=%d", flag, suffix, port)), "http://"+address(port)
		}
	}
	if s.Process, err = startProcess(dir, weed, args); err != nil {
		return nil, err
	}
	if err := s.await(ctx, s.takesWrites); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *S3) takesWrites(ctx context.Context) error {
	for _, path := range []string{"/events", "/events/probe"} {
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, s.endpoint+path, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict {
			return fmt.Errorf("PUT %s: %s", path, response.Status)
		}
	}
	return nil
}

// URL returns the location of a store under that prefix.
func (s *S3) URL(prefix string) string {
	return "s3://events/" + prefix + "?region=us-east-1&use_path_style=true&endpoint=" + s.endpoint
}
