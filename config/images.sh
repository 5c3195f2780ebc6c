#!/usr/bin/env bash
# Builds and pushes the image of each program under functions/, and writes the chart's values that name them.
# "make images" runs it from the root of the checkout.
#
#   config/images.sh KO VALUES_FILE VERSION [KO_FLAG...]
set -euo pipefail

ko=$1 values=$2 version=$3
shift 3
: "${KO_DOCKER_REPO:?name the repository to push to, as in KO_DOCKER_REPO=registry.example.com/epilog}"

# The chart asks for this tag unless it is given digests or another.
tags=$(sed -n 's/^appVersion: //p' config/chart/Chart.yaml)
# Outside a Git checkout there is no other version.
version=${version:-$tags}
if [[ ! $version =~ ^[0-9A-Za-z_][0-9A-Za-z._-]*$ ]]; then
  echo "images: \"$version\" cannot be an image's tag; set another, as in VERSION=v1.2.3" >&2
  exit 2
fi
[[ $version == "$tags" ]] || tags+=,$version

programs=(./functions/*/main.go)
images=$(EPILOG_VERSION=$version "$ko" build --base-import-paths --tags "$tags" "$@" "${programs[@]%/main.go}")

mkdir -p "$(dirname "$values")"
{
  printf 'image:\n  repository: "%s"\n  tag: "%s"\n  digests:\n' "${KO_DOCKER_REPO%/}" "$version"
  sed -En 's|.*/([a-z]+)(:[^/@]+)?@(sha256:[0-9a-f]+)$|    \1: \3|p' <<<"$images" | sort | grep . || echo '    {}'
} >"$values"
echo "Pushed ${#programs[@]} images. Give Helm: -f $values"
