{{- /* This renders nothing. It refuses what values.schema.json cannot, or could only with an obscure message. */}}
{{- if and (eq .Values.mode "knative") (include "epilog.connected" .) }}
{{- range list "serving.knative.dev/v1" "eventing.knative.dev/v1" "sources.knative.dev/v1" }}
{{- if not ($.Capabilities.APIVersions.Has .) }}
{{- fail (printf "this cluster does not serve %s: install Knative Serving and Eventing, or add --set mode=standalone" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- $storage := .Values.storage }}
{{- range compact (list $storage.record $storage.archive) }}
{{- if not (or (hasPrefix "s3://" .) (and $storage.claimName (hasPrefix "/store/" .))) }}
{{- fail (printf "storage: %q must be an s3:// URL, or a folder under /store/ with storage.claimName set" .) }}
{{- end }}
{{- end }}
