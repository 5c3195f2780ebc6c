{{- if eq .Values.mode "standalone" }}
{{- $handlers := include "epilog.handlers" . | fromYaml }}
{{- $env := dict "EPILOG_HANDLERS" (keys $handlers | sortAlpha | join ",") "EPILOG_SWEEP_EVERY" .Values.standalone.sweepEvery "EPILOG_RECORD" .Values.storage.record }}
{{- include "epilog.account" (dict "root" $ "name" "epilog" "handlers" $handlers "feeds" (include "epilog.feeds" . | fromYaml)) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "epilog.metadata" (list $ "epilog") }}
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: epilog
      app.kubernetes.io/component: standalone
  template:
    metadata:
      labels:
        app.kubernetes.io/name: epilog
        app.kubernetes.io/component: standalone
    spec:
      {{- include "epilog.pod" (dict "root" $ "program" "epilog" "account" "epilog" "env" $env "stores" true) | nindent 6 }}
          args: [run, -o, json]
          {{- if .Values.metrics.enabled }}
          ports:
            - {name: metrics, containerPort: {{ include "epilog.metricsPort" . }}}
          {{- end }}
{{- end }}
