{{- if eq .Values.mode "knative" }}
{{- $knative := .Values.knative }}
{{- /* Setting any part of delivery turns off the defaults of all of it. */}}
{{- $delivery := dict "retry" $knative.delivery.retry "backoffPolicy" "exponential" "backoffDelay" $knative.delivery.backoffDelay }}
{{- $_ := set $delivery "timeout" (printf "PT%dS" (add .Values.sweepDeadlineSeconds 60)) }}
{{- $specs := dict "epilog" (dict "delivery" $delivery) }}
{{- if $knative.delivery.deadLetterSink }}
{{- $_ := set $delivery "deadLetterSink" $knative.delivery.deadLetterSink }}
{{- else if and .Values.storage.record (not $knative.oidc) }}
{{- $_ := set $delivery "deadLetterSink" (dict "ref" (dict "apiVersion" "serving.knative.dev/v1" "kind" "Service" "name" "recorder")) }}
{{- else }}
{{- $ref := dict "apiVersion" "eventing.knative.dev/v1" "kind" "Broker" "name" "epilog-dead-letters" }}
{{- $_ := set $delivery "deadLetterSink" (dict "ref" $ref) }}
{{- $_ := set $specs $ref.name dict }}
{{- end }}

{{- range $name, $spec := $specs }}
{{- with $knative.broker.config }}{{ $_ := set $spec "config" . }}{{ end }}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
{{ include "epilog.metadata" (list $ $name) }}
  annotations:
    eventing.knative.dev/broker.class: {{ quote $knative.broker.class }}
    {{- /* Otherwise an in-memory Broker keeps a source waiting through every retry of one event. */}}
    messaging.knative.dev/async-handler: "true"
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
