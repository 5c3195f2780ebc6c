{{- if eq .Values.mode "knative" }}
apiVersion: sources.knative.dev/v1
kind: PingSource
{{ include "epilog.metadata" (list $ "epilog") }}
spec:
  schedule: {{ quote .Values.knative.pingSchedule }}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: epilog}
{{- range $name, $feed := include "epilog.feeds" . | fromYaml }}
{{- $account := print "source-" $name }}
{{- include "epilog.account" (dict "root" $ "name" $account "feeds" (dict $name $feed)) }}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
{{ include "epilog.metadata" (list $ $name) }}
spec:
  serviceAccountName: {{ $account }}
  mode: {{ $.Values.knative.eventMode }}
  resources:
    - apiVersion: {{ with $feed.group }}{{ . }}/{{ end }}{{ $feed.version | default (include "epilog.kueueVersion" $) }}
      kind: {{ $feed.kind }}
      {{- with $feed.selector }}
      selector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with $.Values.namespaces }}
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- else }}
  namespaceSelector: {}
  {{- end }}
  ceOverrides:
    extensions: {epilogfeed: {{ $name }}}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: epilog}
{{- end }}
{{- end }}
