{{- /* Handlers only fill these in. So they need no right to create any, and uninstalling leaves none. */}}
{{- range $name, $_ := include "epilog.handlers" . | fromYaml }}
---
apiVersion: v1
kind: ConfigMap
{{ include "epilog.metadata" (list $ (print "epilog-" $name)) }}
{{- end }}
