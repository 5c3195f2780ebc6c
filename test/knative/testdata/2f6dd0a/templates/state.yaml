{{- /* Handlers and "epilog pause" only fill these in. So they need no right to create any, and uninstalling leaves none. */}}
{{- range concat (include "epilog.handlers" . | fromYaml | keys | sortAlpha) (list "brakes" "budget") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "epilog.metadata" (list $ (print "epilog-" .)) }}
{{- end }}
