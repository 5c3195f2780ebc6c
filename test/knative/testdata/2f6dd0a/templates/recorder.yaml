{{- if and (eq .Values.mode "knative") .Values.storage.record }}
{{- $triggers := dict }}
{{- if .Values.storage.recordEverything }}{{ $_ := set $triggers "recorder" "epilog" }}{{ end }}
{{- /* Only through a Trigger do dead letters come with a token whose subject is known. */}}
{{- if and .Values.knative.oidc (not .Values.knative.delivery.deadLetterSink) }}{{ $_ := set $triggers "recorder-dead-letters" "epilog-dead-letters" }}{{ end }}
{{- $env := dict "EPILOG_RECORD" .Values.storage.record }}
{{- include "epilog.function" (dict "root" $ "name" "recorder" "senders" (keys $triggers | sortAlpha) "env" $env "stores" true) }}
{{- range $name, $broker := $triggers }}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
{{ include "epilog.metadata" (list $ $name) }}
spec:
  broker: {{ $broker }}
  {{- include "epilog.subscriber" (list $ "recorder") | nindent 2 }}
{{- end }}
{{- end }}
