# Before v1.9, these two vanish while their Machines are still being removed.
foreground: MachineDeployment.cluster.x-k8s.io, MachineSet.cluster.x-k8s.io
