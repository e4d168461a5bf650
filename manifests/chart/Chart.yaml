apiVersion: v2
name: penstock
description: An admission webhook and repair loop for clusters that cache data with Fluid
type: application
version: 0.4.0
appVersion: 0.4.0
# The registration relies on matchConditions.
kubeVersion: ">=1.30.0-0"
