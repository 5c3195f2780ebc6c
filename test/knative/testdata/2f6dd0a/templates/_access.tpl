{{/*
A ServiceAccount with its roles. Takes a dict of
  root      $
  name      the account's name
  handlers  the entries of handlers.yaml that run under it, by name
  feeds     the entries of feeds.yaml that it watches, by name
  cluster   further cluster-scoped rules
*/}}
{{- define "epilog.account" }}
{{- $values := .root.Values }}
{{- $work := list }}
{{- $cluster := .cluster | default list }}
{{- $records := list }}
{{- range .feeds }}
{{- $work = append $work .rule }}
{{- end }}
{{- range $name, $handler := .handlers }}
{{- $work = concat $work $handler.read }}
{{- if $handler.readsOwners }}
{{- range list ($.root.Files.Get "owners.yaml" | fromYaml) $values.extraOwners }}
{{- range $group, $resources := . }}
{{- $work = append $work (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "get")) }}
{{- end }}
{{- end }}
{{- end }}
{{- if $values.apply }}
{{- $work = concat $work $handler.write }}
{{- end }}
{{- $cluster = concat $cluster ($handler.readCluster | default list) }}
{{- /* A Namespace can have a hold or a retention. */}}
{{- $namespaces := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "get") }}
{{- with $values.namespaces }}{{ $_ := set $namespaces "resourceNames" . }}{{ end }}
{{- if and $handler.listsNamespaces (empty $values.namespaces) }}{{ $_ := set $namespaces "verbs" (list "get" "list") }}{{ end }}
{{- $cluster = append $cluster $namespaces }}
{{- $records = append $records (print "epilog-" $name) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "epilog.metadata" (list .root .name) }}
{{- range ternary $values.namespaces list (not (empty $work)) }}
{{- include "epilog.grant" (dict "account" $ "namespace" . "rules" $work) }}
{{- else }}
{{- $cluster = concat $work $cluster }}
{{- end }}
{{- with $cluster }}
{{- include "epilog.grant" (dict "account" $ "rules" .) }}
{{- end }}
{{- with $records }}
{{- $writable := ternary (append . "epilog-budget") . (and $values.apply (not (empty $values.maxChangesPerHour))) }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" $writable "verbs" (list "get" "update")) }}
{{- if $values.apply }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list "epilog-brakes") "verbs" (list "get")) }}
{{- end }}
{{- include "epilog.grant" (dict "account" $ "namespace" $.root.Release.Namespace "suffix" ":state" "rules" $rules) }}
{{- end }}
{{- end }}

{{/* A role and its binding, cluster-wide unless given a namespace. Their name keeps releases apart. */}}
{{- define "epilog.grant" }}
{{- $home := .account.root.Release.Namespace }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s:%s%s" $home .account.name (.suffix | default "") }}
{{- $metadata := dict "name" $name "labels" (dict "app.kubernetes.io/name" "epilog") }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range uniq .rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account.name }}, namespace: {{ quote $home }}}
{{- end }}
