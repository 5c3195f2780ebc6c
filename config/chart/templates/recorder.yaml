{{- if and (eq .Values.mode "knative") .Values.storage.record }}
{{- $brokers := include "epilog.brokers" . | fromYaml }}
{{- $triggers := dict }}
{{- if .Values.storage.recordEverything }}{{ $_ := set $triggers "recorder" $brokers.events }}{{ end }}
{{- with $brokers.deadLetters }}{{ $_ := set $triggers "recorder-dead-letters" . }}{{ end }}
{{- $senders := list }}
{{- range $name, $broker := $triggers }}
{{- $senders = append $senders (print $name $broker.suffix) }}
{{- include "epilog.trigger" (dict "root" $ "name" $name "broker" $broker "function" "recorder") }}
{{- end }}
{{- $env := dict "EPILOG_RECORD" .Values.storage.record }}
{{- include "epilog.function" (dict "root" $ "name" "recorder" "senders" $senders "env" $env "stores" true "minScale" .Values.knative.minScale) }}
{{- end }}
