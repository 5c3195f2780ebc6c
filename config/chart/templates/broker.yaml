{{- if eq .Values.mode "knative" }}
{{- range include "epilog.brokers" . | fromYaml }}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
{{ include "epilog.metadata" (list $ .name) }}
  annotations:
    epilog.dev/checksum: {{ quote .checksum }}
    eventing.knative.dev/broker.class: {{ quote $.Values.knative.broker.class }}
    {{- /* Otherwise an in-memory Broker keeps a source waiting through every retry of one event. */}}
    messaging.knative.dev/async-handler: "true"
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
