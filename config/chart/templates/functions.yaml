{{- if eq .Values.mode "knative" }}
{{- $knative := .Values.knative }}
{{- $events := print "dev.knative.apiserver." (ternary "resource" "ref" (eq $knative.eventMode "Resource")) }}
{{- range $name, $handler := include "epilog.handlers" . | fromYaml }}
{{- $audience := printf "epilog.dev/%s/%s" $.Release.Namespace $name }}
{{- $env := dict }}
{{- $cluster := list }}
{{- if $knative.oidc }}
{{- /* Eventing names a Trigger's account after it, but by an MD5 hash, which Helm lacks, if that gets too long. */}}
{{- $sender := print $name "-oidc-eventing.knative.dev-trigger" }}
{{- if gt (len $sender) 63 }}{{ fail (printf "the name %q is too long for knative.oidc" $name) }}{{ end }}
{{- $env = dict "EPILOG_OIDC_AUDIENCE" $audience "EPILOG_OIDC_SUBJECTS" (printf "system:serviceaccount:%s:%s" $.Release.Namespace $sender) }}
{{- $cluster = list (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create")) }}
{{- end }}
{{- include "epilog.account" (dict "root" $ "name" $name "handlers" (dict $name $handler) "cluster" $cluster) }}
---
apiVersion: serving.knative.dev/v1
kind: Service
{{ include "epilog.metadata" (list $ $name) }}
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: epilog
        app.kubernetes.io/component: {{ $name }}
      annotations:
        autoscaling.knative.dev/min-scale: "0"
        autoscaling.knative.dev/max-scale: {{ quote $knative.maxScale }}
    spec:
      timeoutSeconds: {{ add $.Values.sweepDeadlineSeconds 30 }}
      {{- include "epilog.pod" (dict "root" $ "program" $name "account" $name "env" $env) | nindent 6 }}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
{{ include "epilog.metadata" (list $ $name) }}
spec:
  broker: epilog
  filters:
    - any:
        - exact: {type: dev.knative.sources.ping}
        - all:
            - exact: {type: dev.epilog.sweep.continue}
            - exact: {handler: {{ $name }}}
        {{- range $feed, $operations := $handler.feeds }}
        - all:
            - exact: {epilogfeed: {{ $feed }}}
            - any:
                {{- range $operations }}
                - exact: {type: {{ $events }}.{{ . }}}
                {{- end }}
        {{- end }}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: {{ $name }}}
    {{- if $knative.oidc }}
    audience: {{ $audience }}
    {{- end }}
{{- end }}
{{- end }}
