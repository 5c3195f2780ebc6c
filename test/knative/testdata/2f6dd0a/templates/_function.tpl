{{/*
A Knative Service with its account. Takes a dict of
  root      $
  name      the function's name
  senders   the Triggers that deliver to it
  handlers  the entries of handlers.yaml that it runs, by name
  env       variables beyond the common ones
  stores    whether it writes to the storage
*/}}
{{- define "epilog.function" }}
{{- $values := .root.Values }}
{{- $env := .env | default dict }}
{{- $cluster := list }}
{{- if and $values.knative.oidc .senders }}
{{- $subjects := list }}
{{- range .senders }}
{{- /* Eventing names a Trigger's account after it, but by an MD5 hash, which Helm lacks, if that gets too long. */}}
{{- $sender := print . "-oidc-eventing.knative.dev-trigger" }}
{{- if gt (len $sender) 63 }}{{ fail (printf "the name %q is too long for knative.oidc" .) }}{{ end }}
{{- $subjects = append $subjects (printf "system:serviceaccount:%s:%s" $.root.Release.Namespace $sender) }}
{{- end }}
{{- $_ := merge $env (dict "EPILOG_OIDC_AUDIENCE" (include "epilog.audience" (list .root .name)) "EPILOG_OIDC_SUBJECTS" (join "," $subjects)) }}
{{- $cluster = list (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create")) }}
{{- end }}
{{- include "epilog.account" (dict "root" .root "name" .name "handlers" .handlers "cluster" $cluster) }}
---
apiVersion: serving.knative.dev/v1
kind: Service
{{ include "epilog.metadata" (list .root .name) }}
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: epilog
        app.kubernetes.io/component: {{ .name }}
      annotations:
        autoscaling.knative.dev/min-scale: "0"
        autoscaling.knative.dev/max-scale: {{ quote $values.knative.maxScale }}
    spec:
      timeoutSeconds: {{ add $values.sweepDeadlineSeconds 30 }}
      {{- include "epilog.pod" (dict "root" .root "program" .name "account" .name "env" $env "stores" .stores) | nindent 6 }}
{{- end }}

{{/* These two take (list $ NAME). */}}
{{- define "epilog.audience" }}epilog.dev/{{ (first .).Release.Namespace }}/{{ last . }}{{ end }}

{{- define "epilog.subscriber" -}}
subscriber:
  ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: {{ last . }}}
  {{- if (first .).Values.knative.oidc }}
  audience: {{ include "epilog.audience" . }}
  {{- end }}
{{- end }}
