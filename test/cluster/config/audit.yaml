# The tests read who deleted what and how, and every request of the function.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Request
    verbs: [delete, deletecollection]
  - level: Metadata
    userGroups: ["system:serviceaccounts:teardown-system"]
