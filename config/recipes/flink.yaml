# A JobManager that sees its TaskManagers die restarts the job, so it goes first.
rules: |
  - name: flink
    selector: type in (flink-native-kubernetes, flink-standalone-kubernetes)
    groupBy: app
    timeout: 5m
    stages:
      - name: jobmanager
        selector: component=jobmanager
      - name: taskmanagers
