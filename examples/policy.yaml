# yaml-language-server: $schema=../config/policy.schema.json
default: 7d
rules:
  - name: audited
    match: {namespaces: [finance]}
    keepFor: forever
  - name: failures
    match: {outcomes: [failed]}
    keepFor: 30d
  - name: old-slices
    match: {outcomes: [replaced]}
    keepFor: 1h
  - name: pipelines
    match: {labels: example.com/pipeline, ownerKinds: [Job, JobSet]}
    keepFor: 1d
    keepLast: {count: 5, per: "label:example.com/pipeline"}
