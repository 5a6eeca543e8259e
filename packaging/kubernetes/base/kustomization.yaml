# A broker, and all that its workers need. docs/how-to/run-in-a-cluster.md says how to apply it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - access.yaml
  - network.yaml
  - worker.yaml
  - broker.yaml
