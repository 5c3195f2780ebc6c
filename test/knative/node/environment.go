package node

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// A dataSource names a ConfigMap or a Secret in a pod's namespace.
type dataSource struct {
	secret   bool
	name     string
	optional *bool
}

// A dataReader returns what a source holds, which is nothing if it is optional and absent.
type dataReader func(dataSource) (map[string]string, error)

func (w *worker) readData(source dataSource) (data map[string]string, err error) {
	if source.secret {
		var secret *corev1.Secret
		secret, err = w.client.CoreV1().Secrets(w.pod.Namespace).Get(w.running, source.name, metav1.GetOptions{})
		data = map[string]string{}
		for key, value := range secret.Data {
			data[key] = string(value)
		}
	} else {
		var configMap *corev1.ConfigMap
		configMap, err = w.client.CoreV1().ConfigMaps(w.pod.Namespace).Get(w.running, source.name, metav1.GetOptions{})
		data = configMap.Data
	}
	if apierrors.IsNotFound(err) && ptr.Deref(source.optional, false) {
		return nil, nil
	}
	return data, err
}

// environment returns a container's variables as NAME=value, in the order of their names.
func environment(pod *corev1.Pod, container *corev1.Container, read dataReader) ([]string, error) {
	values := map[string]string{"HOSTNAME": pod.Name, "KUBERNETES_SERVICE_HOST": APIServerIP, "KUBERNETES_SERVICE_PORT": "443"}
	for _, from := range container.EnvFrom {
		data, err := read(sourceOf(from))
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			values[from.Prefix+key] = value
		}
	}
	for _, variable := range container.Env {
		value, set, err := valueOf(pod, variable, read)
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
		if set {
			values[variable.Name] = value
		}
	}

	var variables []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		variables = append(variables, name+"="+values[name])
	}
	return variables, nil
}

func sourceOf(from corev1.EnvFromSource) dataSource {
	if ref := from.SecretRef; ref != nil {
		return dataSource{secret: true, name: ref.Name, optional: ref.Optional}
	}
	return dataSource{name: from.ConfigMapRef.Name, optional: from.ConfigMapRef.Optional}
}

func valueOf(pod *corev1.Pod, variable corev1.EnvVar, read dataReader) (value string, set bool, err error) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value, true, nil
	case from.FieldRef != nil:
		value, err = field(pod, from.FieldRef)
		return value, true, err
	case from.ConfigMapKeyRef != nil:
		data, err := read(dataSource{name: from.ConfigMapKeyRef.Name, optional: from.ConfigMapKeyRef.Optional})
		value, set = data[from.ConfigMapKeyRef.Key]
		return value, set, err
	default:
		return "", false, fmt.Errorf("the stand-in node cannot read %s", from)
	}
}

// field is the downward API.
func field(pod *corev1.Pod, selector *corev1.ObjectFieldSelector) (string, error) {
	switch selector.FieldPath {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "status.podIP":
		return pod.Status.PodIP, nil
	case "status.hostIP":
		return pod.Status.HostIP, nil
	default:
		return "", fmt.Errorf("the stand-in node does not know the field %s", selector.FieldPath)
	}
}
