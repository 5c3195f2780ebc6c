#!/usr/bin/env bash
# Prints the plain manifests of one mode.
#
#   config/render.sh HELM knative|standalone
set -euo pipefail

echo '# Rendered from config/chart by "make manifests". Do not edit.'
"$1" template epilog "$(dirname "${BASH_SOURCE[0]}")/chart" --namespace epilog --set "createNamespace=true,mode=$2" |
  grep -v -e '^# Source: ' -e '^$'
