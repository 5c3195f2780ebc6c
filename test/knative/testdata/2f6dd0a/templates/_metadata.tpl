{{/* The metadata of an object in the release's namespace. Takes (list $ NAME), and ends inside the labels. */}}
{{- define "epilog.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: epilog
{{- end }}
