version: 1
default: 1d
keepFirstSlice: false
rules:
  - name: audited
    match: {namespaces: [finance], queues: [audited]}
    keepFor: forever
  - name: failures
    match: {outcomes: [failed, other]}
    keepFor: 30d
  - name: old-slices
    match: {outcomes: [replaced], ownerKinds: [Job.batch]}
    keepFor: 0s
  - name: pipelines
    match: {labels: example.com/pipeline}
    keepFor: 1h
    keepLast: {count: 1, per: "label:example.com/pipeline"}
  - name: scratch
    match: {labels: {tier: scratch}, outcomes: [succeeded]}
    keepFor: 1h30m
    keepLast: 1
