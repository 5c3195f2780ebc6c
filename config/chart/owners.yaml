# The kinds that own Workloads through Kueue's built-in integrations, and those between
# them and their pods or above them, by API group. Pods are in the handlers' own rules.
# The value "extraOwners" adds more.
apps: [deployments, replicasets, statefulsets]
batch: [cronjobs, jobs]
jobset.x-k8s.io: [jobsets]
kubeflow.org: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
leaderworkerset.x-k8s.io: [leaderworkersets]
ray.io: [rayclusters, raycronjobs, rayjobs, rayservices]
sparkoperator.k8s.io: [scheduledsparkapplications, sparkapplications]
trainer.kubeflow.org: [trainjobs]
workload.codeflare.dev: [appwrappers]
