{{- with .Values.policy }}
apiVersion: v1
kind: ConfigMap
{{ include "epilog.metadata" (list $ "epilog-policy") }}
data:
  policy.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
