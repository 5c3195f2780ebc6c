{{/* What the chart asks of the cluster. Under plain "helm template" every lookup finds nothing. */}}

{{/* Not empty if Helm is connected to a cluster. */}}
{{- define "epilog.connected" }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}

{{/*
Kueue's webhooks for pods and Deployments, as a dict of
  found     whether there are any
  patches   for each configuration, as KIND/NAME, the JSON patch that takes this namespace out of those that cover it
*/}}
{{- define "epilog.kueueWebhooks" }}
{{- $namespace := .Release.Namespace }}
{{- $labels := lookup "v1" "Namespace" "" $namespace | dig "metadata" "labels" (dict "kubernetes.io/metadata.name" $namespace) }}
{{- $exemption := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list $namespace) }}
{{- $found := false }}
{{- $patches := dict }}
{{- range $kind := list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
{{- range $configuration := (lookup "admissionregistration.k8s.io/v1" $kind "" "").items }}
{{- $patch := list }}
{{- range $index, $webhook := $configuration.webhooks }}
{{- if regexMatch `^[mv](pod|deployment)\.kb\.io$` $webhook.name }}
{{- $found = true }}
{{- $selector := $webhook.namespaceSelector | default dict }}
{{- if and (ne $webhook.failurePolicy "Ignore") (include "epilog.selects" (list $selector $labels)) }}
{{- $expressions := append ($selector.matchExpressions | default list) $exemption }}
{{- $patch = append $patch (dict "op" "test" "path" (printf "/webhooks/%d/name" $index) "value" $webhook.name) }}
{{- $patch = append $patch (dict "op" "add" "path" (printf "/webhooks/%d/namespaceSelector/matchExpressions" $index) "value" $expressions) }}
{{- end }}
{{- end }}
{{- end }}
{{- with $patch }}{{ $_ := set $patches (printf "%s/%s" (lower $kind) $configuration.metadata.name) . }}{{ end }}
{{- end }}
{{- end }}
{{- toYaml (dict "found" $found "patches" $patches) }}
{{- end }}

{{/* Not empty if a label selector matches. Takes (list SELECTOR LABELS). */}}
{{- define "epilog.selects" }}
{{- $labels := last . }}
{{- $requirements := (first .).matchExpressions | default list }}
{{- range $key, $value := (first .).matchLabels }}
{{- $requirements = append $requirements (dict "key" $key "operator" "In" "values" (list $value)) }}
{{- end }}
{{- $matches := true }}
{{- range $requirements }}
{{- $exists := hasKey $labels .key }}
{{- $in := and $exists (has (get $labels .key) (.values | default list)) }}
{{- $matches = and $matches (get (dict "In" $in "NotIn" (not $in) "Exists" $exists "DoesNotExist" (not $exists)) .operator) }}
{{- end }}
{{- if $matches }}true{{ end }}
{{- end }}

{{/* Not empty if pods are known to start in this namespace while Kueue is down. */}}
{{- define "epilog.exemptFromKueue" }}
{{- if kindIs "bool" .Values.exemptFromKueue }}
{{- if .Values.exemptFromKueue }}true{{ end }}
{{- else }}
{{- $webhooks := include "epilog.kueueWebhooks" . | fromYaml }}
{{- if and $webhooks.found (not $webhooks.patches) }}true{{ end }}
{{- end }}
{{- end }}
