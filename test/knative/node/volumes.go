package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClaimDir returns the folder that stands for a PersistentVolumeClaim, under a node's Config.Dir.
func ClaimDir(dir, namespace, claim string) string {
	return filepath.Join(dir, "claims", namespace, claim)
}

func (w *worker) volumeDir(name string) string {
	i := slices.IndexFunc(w.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	if claim := w.pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
		return ClaimDir(w.Dir, w.pod.Namespace, claim.ClaimName)
	}
	return filepath.Join(w.dir, "volumes", name)
}

func (w *worker) writeVolumes() error {
	for _, volume := range w.pod.Spec.Volumes {
		if err := w.writeVolume(volume); err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	return nil
}

// refreshSecrets lets a program wait for a certificate that it has just stored, as Kueue does.
func (w *worker) refreshSecrets() {
	for sleep(w.running, 2*retryInterval) {
		for _, volume := range w.pod.Spec.Volumes {
			if volume.Secret != nil {
				w.retry(w.running, "refresh a Secret of "+w.pod.Name, func() error { return w.writeVolume(volume) })
			}
		}
	}
}

func (w *worker) writeVolume(volume corev1.Volume) error {
	dir := w.volumeDir(volume.Name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	switch {
	case volume.EmptyDir != nil, volume.PersistentVolumeClaim != nil:
		return nil
	case volume.ConfigMap != nil:
		return w.writeData(dir, dataSource{name: volume.ConfigMap.Name, optional: volume.ConfigMap.Optional})
	case volume.Secret != nil:
		return w.writeData(dir, dataSource{secret: true, name: volume.Secret.SecretName, optional: volume.Secret.Optional})
	case volume.Projected != nil:
		var errs []error
		for _, source := range volume.Projected.Sources {
			errs = append(errs, w.project(dir, source))
		}
		return errors.Join(errs...)
	default:
		return errors.New("the stand-in node does not know its kind")
	}
}

func (w *worker) project(dir string, source corev1.VolumeProjection) error {
	switch {
	case source.ServiceAccountToken != nil:
		return w.writeToken(dir, source.ServiceAccountToken)
	case source.ConfigMap != nil:
		return w.writeData(dir, dataSource{name: source.ConfigMap.Name, optional: source.ConfigMap.Optional})
	case source.DownwardAPI != nil:
		var errs []error
		for _, item := range source.DownwardAPI.Items {
			value, err := field(w.pod, item.FieldRef)
			errs = append(errs, err, writeFile(filepath.Join(dir, item.Path), value))
		}
		return errors.Join(errs...)
	default:
		return errors.New("the stand-in node does not know one of its sources")
	}
}

// writeData writes a file for each key. A reader sees the old content or the new, never a part.
func (w *worker) writeData(dir string, source dataSource) error {
	data, err := w.readData(source)
	if err != nil {
		return err
	}
	for key, value := range data {
		path := filepath.Join(dir, key)
		if old, err := os.ReadFile(path); err == nil && string(old) == value {
			continue
		}
		if err := errors.Join(writeFile(path+".new", value), os.Rename(path+".new", path)); err != nil {
			return err
		}
	}
	return nil
}

// writeToken needs no renewal, because the API server extends a pod's usual token to a year.
func (w *worker) writeToken(dir string, projection *corev1.ServiceAccountTokenProjection) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: projection.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: w.pod.Name, UID: w.pod.UID},
	}}
	if projection.Audience != "" {
		request.Spec.Audiences = []string{projection.Audience}
	}
	issued, err := w.client.CoreV1().ServiceAccounts(w.pod.Namespace).CreateToken(w.running, w.pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, projection.Path), issued.Status.Token)
}
