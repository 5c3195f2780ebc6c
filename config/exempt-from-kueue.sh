#!/usr/bin/env bash
# Takes a namespace out of Kueue's webhooks for pods and Deployments, so that its pods can start while Kueue is down.
# It keeps the rest of each selector, and changes nothing the second time.
#
#   config/exempt-from-kueue.sh NAMESPACE [KUBECTL_FLAG...]
set -euo pipefail

namespace=${1:-}
if [[ ! $namespace =~ ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$ ]]; then
  echo "usage: $0 NAMESPACE [KUBECTL_FLAG...]" >&2
  exit 2
fi
shift

# One line for each such webhook: its configuration, index and name, and whether it has expressions, or the exemption.
# shellcheck disable=SC2016
template='{{range $c := .items}}{{range $i, $w := .webhooks}}
  {{- if eq .name "mpod.kb.io" "vpod.kb.io" "mdeployment.kb.io" "vdeployment.kb.io"}}
    {{- $has := "nothing"}}
    {{- if .namespaceSelector.matchExpressions}}{{$has = "expressions"}}{{end}}
    {{- range .namespaceSelector.matchExpressions}}
      {{- if and (eq .key "kubernetes.io/metadata.name") (eq .operator "NotIn")}}
        {{- range .values}}{{if eq . "'$namespace'"}}{{$has = "exemption"}}{{end}}{{end}}
      {{- end}}
    {{- end}}
    {{- printf "%s/%s %d %s %s\n" $c.kind $c.metadata.name $i .name $has}}
  {{- end}}{{end}}{{end}}'
webhooks=$(kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o go-template="$template" "$@")
if [[ -z $webhooks ]]; then
  echo "This cluster has none of Kueue's webhooks for pods or Deployments. Run this again if it gets them."
  exit
fi

exemption='{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["'$namespace'"]}'
while read -r configuration index name has; do
  path=/webhooks/$index/namespaceSelector/matchExpressions value=[$exemption]
  if [[ $has == expressions ]]; then
    path+=/- value=$exemption
  fi
  if [[ $has != exemption ]]; then
    patch='[{"op":"test","path":"/webhooks/'$index'/name","value":"'$name'"},{"op":"add","path":"'$path'","value":'$value'}]'
    kubectl patch "$configuration" --type json --patch "$patch" "$@" </dev/null >/dev/null
  fi
  echo "$name leaves namespace $namespace alone."
done <<<"$webhooks"
