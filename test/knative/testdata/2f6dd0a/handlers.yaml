# Everything that the chart knows about each handler. The name is also that of
# its Service, its Trigger, its directory under functions/ and its image.
#
#   feeds            which of the operations in feeds.yaml's feeds wake it
#   read             rules that it always gets, in each namespace that it works in
#   write            rules that it gets there only with apply
#   readCluster      rules for cluster-scoped kinds
#   readsOwners      whether it may get the kinds in owners.yaml
#   listsNamespaces  whether it may list Namespaces, when it works in all
#   archives         whether it writes to storage.archive
#   optional         whether it is installed only when the value "handlers" names it

podfinalizer:
  feeds:
    kueue-pods: [add, update, delete]
    workloads: [add, update, delete]
  read:
    - {apiGroups: [""], resources: [pods], verbs: [get, list]}
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list]}
  write:
    - {apiGroups: [""], resources: [pods], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

slicereplacer:
  feeds:
    workloads: [add, update]
  read:
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list]}
  write:
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

workloadgc:
  feeds:
    workloads: [add, update]
  read:
    - {apiGroups: [""], resources: [pods], verbs: [get, list]}
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list]}
  readCluster:
    - {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks], verbs: [get]}
  readsOwners: true
  listsNamespaces: true
  archives: true
  write:
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [patch, delete]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

orphanworkload:
  feeds:
    workloads: [add, update]
  read:
    - {apiGroups: [""], resources: [pods], verbs: [get, list]}
    - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list]}
  readsOwners: true
  write:
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads, workloads/status], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

orphanpod:
  feeds:
    job-pods: [update]
  read:
    - {apiGroups: [""], resources: [pods], verbs: [get, list]}
    - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  write:
    - {apiGroups: [""], resources: [pods], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

jobrunner:
  optional: true
  feeds:
    jobs: [add, update, delete]
    runner-pods: [add, update, delete]
  read:
    - {apiGroups: [""], resources: [pods], verbs: [get, list]}
    - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  write:
    - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
    - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
    # A pod's owner reference blocks its Job's deletion, which some clusters allow only with this.
    - {apiGroups: [batch], resources: [jobs/status, jobs/finalizers], verbs: [update]}
