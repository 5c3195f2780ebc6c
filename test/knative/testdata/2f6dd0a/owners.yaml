# The kinds that own Workloads through Kueue's built-in integrations, by API
# group. Pods are in the handlers' own rules. The value "extraOwners" adds more.
apps: [deployments, statefulsets]
batch: [jobs]
jobset.x-k8s.io: [jobsets]
kubeflow.org: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
leaderworkerset.x-k8s.io: [leaderworkersets]
ray.io: [rayclusters, rayjobs, rayservices]
sparkoperator.k8s.io: [sparkapplications]
trainer.kubeflow.org: [trainjobs]
workload.codeflare.dev: [appwrappers]
