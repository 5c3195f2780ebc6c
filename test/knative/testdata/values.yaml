apply: true
retention: 1h
createNamespace: true
knative:
  pingSchedule: "*/3 * * * * *"
