apiVersion: v2
name: epilog
description: Looks after the end of a batch workload's life on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
