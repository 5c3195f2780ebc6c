{{- if eq .Values.mode "knative" }}
{{- $knative := .Values.knative }}
{{- $events := print "dev.knative.apiserver." (ternary "resource" "ref" (eq $knative.eventMode "Resource")) }}
{{- range $name, $handler := include "epilog.handlers" . | fromYaml }}
{{- include "epilog.function" (dict "root" $ "name" $name "senders" (list $name) "handlers" (dict $name $handler) "stores" $handler.archives) }}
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
  {{- include "epilog.subscriber" (list $ $name) | nindent 2 }}
{{- end }}
{{- end }}
