apiVersion: v2
name: tessera
description: A second Kubernetes scheduler, for the pods that name it.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
