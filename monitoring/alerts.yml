# Prometheus alert rules for Regent. They take each scrape job for one cluster.
# `promtool test rules alerts.test.yml` tests them.
groups:
  - name: regent
    rules:
      - alert: RegentNoController
        expr: sum by (job) (kafka_controller_kafkacontroller_activecontrollercount) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node is the controller."
          runbook: docs/operations.md#there-is-no-controller

      - alert: RegentSeveralControllers
        expr: sum by (job) (kafka_controller_kafkacontroller_activecontrollercount) > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes believe that they are the controller."
          runbook: docs/operations.md#several-nodes-claim-to-be-the-controller

      - alert: RegentControllerKeepsChanging
        expr: sum by (job) (increase(regent_controller_terms_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "More than five controllers were elected in 15 minutes."
          runbook: docs/operations.md#the-controller-keeps-changing

      # The second half leaves out targets that are not Regent's.
      - alert: RegentNodeDown
        expr: |
          up == 0
          and on (job, instance) last_over_time(kafka_controller_kafkacontroller_activecontrollercount[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/operations.md#a-node-is-down

      # A node that hangs for good soon loses its registration, and then counts as down.
      - alert: RegentNodeHangs
        expr: max by (job) (max_over_time(regent_controller_hung_nodes[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes that have seemed to hang: {{ $value }}."
          runbook: docs/operations.md#a-node-hangs

      - alert: RegentStalledPartitions
        expr: max by (job) (regent_stalled_partitions > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions that wait for a replica which hangs: {{ $value }}."
          runbook: docs/operations.md#a-node-hangs

      # Those that were never led hold no records, and have an alert of their own.
      - alert: RegentOfflinePartitions
        expr: |
          max by (job) (
            kafka_controller_kafkacontroller_offlinepartitionscount - regent_controller_never_led_partitions
          ) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions without a leader: {{ $value }}."
          runbook: docs/operations.md#a-partition-has-no-leader

      - alert: RegentPartitionsNeverLed
        expr: max by (job) (regent_controller_never_led_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "New partitions with no live replica: {{ $value }}."
          runbook: docs/operations.md#a-partition-has-no-leader

      # The second half catches one that came before the first scrape.
      - alert: RegentUncleanElection
        expr: |
          sum by (job) (
            increase(kafka_controller_controllerstats_uncleanleaderelections_total[15m]) > 0
            or (kafka_controller_controllerstats_uncleanleaderelections_total > 0
              unless kafka_controller_controllerstats_uncleanleaderelections_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "An unclean election may have lost committed records."
          runbook: docs/operations.md#records-may-have-been-lost

      - alert: RegentUnderMinIsr
        expr: sum by (job) (kafka_server_replicamanager_underminisrpartitioncount) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions with too few in sync to commit: {{ $value }}."
          runbook: docs/operations.md#writes-are-refused-for-too-few-replicas

      - alert: RegentRepairStuck
        expr: max by (job) (regent_controller_unrepairable_partitions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partitions with a lost replica that cannot be made again: {{ $value }}."
          runbook: docs/operations.md#a-node-is-down

      - alert: RegentUnderReplicated
        expr: sum by (job) (kafka_server_replicamanager_underreplicatedpartitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partitions with a replica out of sync: {{ $value }}."
          runbook: docs/operations.md#replicas-are-out-of-sync

      - alert: RegentFailedReplicas
        expr: kafka_server_replicamanager_offlinereplicacount > 0
        labels: {severity: warning}
        annotations:
          summary: "Failed replicas on node {{ $labels.node }}: {{ $value }}."
          runbook: docs/operations.md#replicas-are-out-of-sync

      # The brake may be off again before the next scrape.
      - alert: RegentBrakeOn
        expr: |
          max by (job) (regent_controller_brake_on) > 0
          or sum by (job) (increase(regent_controller_brakings_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Most brokers have vanished together."
          runbook: docs/operations.md#the-brake-is-on

      - alert: RegentBrokerFlapping
        expr: max by (job) (max_over_time(regent_controller_flapping_brokers[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Brokers that keep going away: {{ $value }}."
          runbook: docs/operations.md#a-broker-keeps-restarting

      - alert: RegentLeadersUnbalanced
        expr: |
          max by (job) (kafka_controller_kafkacontroller_preferredreplicaimbalancecount)
          / max by (job) (kafka_controller_kafkacontroller_globalpartitioncount) > 0.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the partitions are not led by their preferred replica."
          runbook: docs/operations.md#leadership-is-uneven

      - alert: RegentDeletionStuck
        expr: max by (job) (kafka_controller_kafkacontroller_topicstodeletecount) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Topics that are still being deleted: {{ $value }}."
          runbook: docs/operations.md#a-deletion-does-not-end

      - alert: RegentStrayReplicas
        expr: max by (job) (regent_stray_replicas > 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Replicas that brokers hold and are not assigned: {{ $value }}."
          runbook: docs/operations.md#a-broker-holds-strays

      - alert: RegentControllerSlow
        expr: |
          histogram_quantile(0.99, sum by (job, node, le) (
            rate(kafka_controller_controllereventmanager_eventqueuetimems_bucket[5m])
          )) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Events wait over a second for node {{ $labels.node }}."
          runbook: docs/operations.md#the-controller-is-slow

      - alert: RegentStoreSlow
        expr: |
          histogram_quantile(0.99, sum by (job, node, le) (
            rate(regent_store_call_duration_seconds_bucket[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The store takes over a second to answer node {{ $labels.node }}."
          runbook: docs/operations.md#the-store-is-slow-or-unreachable

      - alert: RegentStoreAway
        expr: sum by (job) (regent_store_away) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nodes that cannot reach the store: {{ $value }}."
          runbook: docs/operations.md#the-store-is-slow-or-unreachable

      - alert: RegentStoreTakesNoWrites
        expr: min by (job) (regent_store_takes_writes == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store takes no writes, so no leader can change."
          runbook: docs/operations.md#the-store-is-slow-or-unreachable

      - alert: RegentStoreFailing
        expr: |
          sum by (job, node) (increase(regent_store_call_failures_total[10m])) > 5
          or sum by (job, node) (increase(regent_store_sessions_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} has lost its session, or its store calls fail."
          runbook: docs/operations.md#the-store-is-slow-or-unreachable
