# Each alert stays quiet at first, through whatever should not set it off, and then fires.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: kafka_controller_kafkacontroller_activecontrollercount{job="c",node="1"}
        values: 1 0 0x2 0x9
      - series: kafka_controller_kafkacontroller_activecontrollercount{job="c",node="2"}
        values: 0 0 1x2 0x9
    alert_rule_test:
      - {alertname: RegentNoController, eval_time: 4m, exp_alerts: []}
      - alertname: RegentNoController
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "No node is the controller."
              runbook: docs/operations.md#there-is-no-controller

  - interval: 1m
    input_series:
      - series: kafka_controller_kafkacontroller_activecontrollercount{job="c",node="1"}
        values: 1x20
      - series: kafka_controller_kafkacontroller_activecontrollercount{job="c",node="2"}
        values: 0 1 0x3 1x14
    alert_rule_test:
      - {alertname: RegentSeveralControllers, eval_time: 3m, exp_alerts: []}
      - alertname: RegentSeveralControllers
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "2 nodes believe that they are the controller."
              runbook: docs/operations.md#several-nodes-claim-to-be-the-controller

  - interval: 1m
    input_series:
      - series: regent_controller_terms_total{job="c",node="1"}
        values: 0x5 1x14 1+1x10
      - series: regent_controller_terms_total{job="c",node="2"}
        values: 0x20 0+1x10
    alert_rule_test:
      - {alertname: RegentControllerKeepsChanging, eval_time: 20m, exp_alerts: []}
      - alertname: RegentControllerKeepsChanging
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "More than five controllers were elected in 15 minutes."
              runbook: docs/operations.md#the-controller-keeps-changing

  - interval: 1m
    input_series:
      - series: up{job="c",instance="a"}
        values: 1x2 0x20
      - series: kafka_controller_kafkacontroller_activecontrollercount{job="c",instance="a",node="1"}
        values: 0x2 stale
      - series: up{job="other",instance="b"}
        values: 0x23
    alert_rule_test:
      - {alertname: RegentNodeDown, eval_time: 6m, exp_alerts: []}
      - alertname: RegentNodeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: c, instance: a, severity: warning}
            exp_annotations:
              summary: "a does not answer."
              runbook: docs/operations.md#a-node-is-down

  - interval: 1m
    input_series:
      - series: kafka_controller_kafkacontroller_offlinepartitionscount{job="c",node="1"}
        values: 0 9 0x2 4x9
      - series: kafka_controller_kafkacontroller_offlinepartitionscount{job="c",node="2"}
        values: 0x14
      - series: regent_controller_never_led_partitions{job="c",node="1"}
        values: 0x14
      - series: kafka_controller_kafkacontroller_offlinepartitionscount{job="never-led",node="1"}
        values: 3x14
      - series: regent_controller_never_led_partitions{job="never-led",node="1"}
        values: 3x14
    alert_rule_test:
      - {alertname: RegentOfflinePartitions, eval_time: 3m, exp_alerts: []}
      - alertname: RegentOfflinePartitions
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "Partitions without a leader: 4."
              runbook: docs/operations.md#a-partition-has-no-leader

  - interval: 1m
    input_series:
      - series: regent_controller_never_led_partitions{job="c",node="1"}
        values: 3x20
    alert_rule_test:
      - {alertname: RegentPartitionsNeverLed, eval_time: 9m, exp_alerts: []}
      - alertname: RegentPartitionsNeverLed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "New partitions with no live replica: 3."
              runbook: docs/operations.md#a-partition-has-no-leader

  - interval: 1m
    input_series:
      - series: kafka_controller_controllerstats_uncleanleaderelections_total{job="c",node="1"}
        values: 0x20 2x30
    alert_rule_test:
      - {alertname: RegentUncleanElection, eval_time: 20m, exp_alerts: []}
      - alertname: RegentUncleanElection
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "An unclean election may have lost committed records."
              runbook: docs/operations.md#records-may-have-been-lost
      - {alertname: RegentUncleanElection, eval_time: 45m, exp_alerts: []}

  - interval: 1m
    input_series:
      - series: kafka_controller_controllerstats_uncleanleaderelections_total{job="c",node="1"}
        values: _x3 1x30
    alert_rule_test:
      - {alertname: RegentUncleanElection, eval_time: 2m, exp_alerts: []}
      - alertname: RegentUncleanElection
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "An unclean election may have lost committed records."
              runbook: docs/operations.md#records-may-have-been-lost
      - {alertname: RegentUncleanElection, eval_time: 25m, exp_alerts: []}

  - interval: 1m
    input_series:
      - series: kafka_server_replicamanager_underminisrpartitioncount{job="c",node="1"}
        values: 0x3 1x9
      - series: kafka_server_replicamanager_underminisrpartitioncount{job="c",node="2"}
        values: 0x3 2x9
    alert_rule_test:
      - {alertname: RegentUnderMinIsr, eval_time: 3m, exp_alerts: []}
      - alertname: RegentUnderMinIsr
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "Partitions with too few in sync to commit: 3."
              runbook: docs/operations.md#writes-are-refused-for-too-few-replicas

  - interval: 1m
    input_series:
      - series: kafka_server_replicamanager_underreplicatedpartitions{job="c",node="1"}
        values: 5x5 0x4 5x20
      - series: kafka_server_replicamanager_underreplicatedpartitions{job="c",node="2"}
        values: 0x10 2x20
    alert_rule_test:
      - {alertname: RegentUnderReplicated, eval_time: 12m, exp_alerts: []}
      - alertname: RegentUnderReplicated
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Partitions with a replica out of sync: 7."
              runbook: docs/operations.md#replicas-are-out-of-sync

  - interval: 1m
    input_series:
      - series: kafka_server_replicamanager_offlinereplicacount{job="c",node="1"}
        values: 0x2 6x5
      - series: kafka_server_replicamanager_offlinereplicacount{job="c",node="2"}
        values: 0x8
    alert_rule_test:
      - {alertname: RegentFailedReplicas, eval_time: 2m, exp_alerts: []}
      - alertname: RegentFailedReplicas
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: c, node: "1", severity: warning}
            exp_annotations:
              summary: "Failed replicas on node 1: 6."
              runbook: docs/operations.md#replicas-are-out-of-sync

  - interval: 1m
    input_series:
      - series: regent_controller_brake_on{job="c",node="1"}
        values: 0x20
      - series: regent_controller_brakings_total{job="c",node="1"}
        values: 0x5 1x14
    alert_rule_test:
      - {alertname: RegentBrakeOn, eval_time: 5m, exp_alerts: []}
      - alertname: RegentBrakeOn
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "Most brokers have vanished together."
              runbook: docs/operations.md#the-brake-is-on
      - {alertname: RegentBrakeOn, eval_time: 15m, exp_alerts: []}

  - interval: 1m
    input_series:
      - series: regent_controller_brake_on{job="c",node="1"}
        values: 0 1x9
    alert_rule_test:
      - {alertname: RegentBrakeOn, eval_time: 0m, exp_alerts: []}
      - alertname: RegentBrakeOn
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "Most brokers have vanished together."
              runbook: docs/operations.md#the-brake-is-on

  - interval: 1m
    input_series:
      - series: regent_controller_flapping_brokers{job="c",node="1"}
        values: 0x2 1 0x9
    alert_rule_test:
      - {alertname: RegentBrokerFlapping, eval_time: 2m, exp_alerts: []}
      - alertname: RegentBrokerFlapping
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Brokers that keep going away: 1."
              runbook: docs/operations.md#a-broker-keeps-restarting

  - interval: 1m
    input_series:
      - series: kafka_controller_kafkacontroller_preferredreplicaimbalancecount{job="c",node="1"}
        values: 10x70 11x70
      - series: kafka_controller_kafkacontroller_preferredreplicaimbalancecount{job="c",node="2"}
        values: 0x141
      - series: kafka_controller_kafkacontroller_globalpartitioncount{job="c",node="1"}
        values: 100x141
      - series: kafka_controller_kafkacontroller_globalpartitioncount{job="c",node="2"}
        values: 0x141
    alert_rule_test:
      - {alertname: RegentLeadersUnbalanced, eval_time: 70m, exp_alerts: []}
      - alertname: RegentLeadersUnbalanced
        eval_time: 135m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Over a tenth of the partitions are not led by their preferred replica."
              runbook: docs/operations.md#leadership-is-uneven

  - interval: 1m
    input_series:
      - series: kafka_controller_kafkacontroller_topicstodeletecount{job="c",node="1"}
        values: 1x40
    alert_rule_test:
      - {alertname: RegentDeletionStuck, eval_time: 29m, exp_alerts: []}
      - alertname: RegentDeletionStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Topics that are still being deleted: 1."
              runbook: docs/operations.md#a-deletion-does-not-end

  - interval: 1m
    input_series:
      - series: kafka_controller_controllereventmanager_eventqueuetimems_bucket{job="c",node="1",le="1000"}
        values: 0+60x10 600x30
      - series: kafka_controller_controllereventmanager_eventqueuetimems_bucket{job="c",node="1",le="2500"}
        values: 0+60x40
      - series: kafka_controller_controllereventmanager_eventqueuetimems_bucket{job="c",node="1",le="+Inf"}
        values: 0+60x40
    alert_rule_test:
      - {alertname: RegentControllerSlow, eval_time: 15m, exp_alerts: []}
      - alertname: RegentControllerSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: c, node: "1", severity: warning}
            exp_annotations:
              summary: "Events wait over a second for node 1."
              runbook: docs/operations.md#the-controller-is-slow

  - interval: 1m
    input_series:
      - series: regent_store_call_duration_seconds_bucket{job="c",node="1",call="commit",le="1"}
        values: 0+60x10 600x30
      - series: regent_store_call_duration_seconds_bucket{job="c",node="1",call="commit",le="2.5"}
        values: 0+60x40
      - series: regent_store_call_duration_seconds_bucket{job="c",node="1",call="commit",le="+Inf"}
        values: 0+60x40
    alert_rule_test:
      - {alertname: RegentStoreSlow, eval_time: 15m, exp_alerts: []}
      - alertname: RegentStoreSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: c, node: "1", severity: warning}
            exp_annotations:
              summary: "The store takes over a second to answer node 1."
              runbook: docs/operations.md#the-store-is-slow-or-unreachable

  - interval: 1m
    input_series:
      - series: regent_store_call_failures_total{job="c",node="1",call="read"}
        values: 0x2 1x12 1+3x10
      - series: regent_store_sessions_lost_total{job="c",node="1"}
        values: 0x40 1x9
    alert_rule_test:
      - {alertname: RegentStoreFailing, eval_time: 14m, exp_alerts: []}
      - alertname: RegentStoreFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: c, node: "1", severity: warning}
            exp_annotations:
              summary: "Node 1 has lost its session, or its store calls fail."
              runbook: docs/operations.md#the-store-is-slow-or-unreachable
      - {alertname: RegentStoreFailing, eval_time: 38m, exp_alerts: []}
      - alertname: RegentStoreFailing
        eval_time: 43m
        exp_alerts:
          - exp_labels: {job: c, node: "1", severity: warning}
            exp_annotations:
              summary: "Node 1 has lost its session, or its store calls fail."
              runbook: docs/operations.md#the-store-is-slow-or-unreachable

  - interval: 1m
    input_series:
      - series: regent_controller_hung_nodes{job="c",node="1"}
        values: 0x4 1 0x9
    alert_rule_test:
      - {alertname: RegentNodeHangs, eval_time: 4m, exp_alerts: []}
      - alertname: RegentNodeHangs
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Nodes that have seemed to hang: 1."
              runbook: docs/operations.md#a-node-hangs

  - interval: 1m
    input_series:
      - series: regent_stalled_partitions{job="c",node="1"}
        values: 0 9 0x2 4x9
      - series: regent_stalled_partitions{job="c",node="2"}
        values: 0 9 0x2 4x9
    alert_rule_test:
      - {alertname: RegentStalledPartitions, eval_time: 1m, exp_alerts: []}
      - alertname: RegentStalledPartitions
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "Partitions that wait for a replica which hangs: 4."
              runbook: docs/operations.md#a-node-hangs

  - interval: 1m
    input_series:
      - series: regent_store_away{job="c",node="1"}
        values: 0 1 0x2 1x9
      - series: regent_store_away{job="c",node="2"}
        values: 0x4 1x9
    alert_rule_test:
      - {alertname: RegentStoreAway, eval_time: 1m, exp_alerts: []}
      - alertname: RegentStoreAway
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "Nodes that cannot reach the store: 2."
              runbook: docs/operations.md#the-store-is-slow-or-unreachable

  - interval: 1m
    input_series:
      - series: regent_store_takes_writes{job="c",node="1"}
        values: 1 0 1 1 0x9
      - series: regent_store_takes_writes{job="c",node="2"}
        values: NaN NaN NaN NaN NaN NaN NaN NaN
    alert_rule_test:
      - {alertname: RegentStoreTakesNoWrites, eval_time: 3m, exp_alerts: []}
      - alertname: RegentStoreTakesNoWrites
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: "The store takes no writes, so no leader can change."
              runbook: docs/operations.md#the-store-is-slow-or-unreachable

  - interval: 1m
    input_series:
      - series: regent_stray_replicas{job="c",node="1"}
        values: 2x40
    alert_rule_test:
      - {alertname: RegentStrayReplicas, eval_time: 29m, exp_alerts: []}
      - alertname: RegentStrayReplicas
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Replicas that brokers hold and are not assigned: 2."
              runbook: docs/operations.md#a-broker-holds-strays

  - interval: 1m
    input_series:
      - series: regent_controller_unrepairable_partitions{job="c",node="1"}
        values: 0 3 3 0 4x9
      - series: regent_controller_unrepairable_partitions{job="c",node="2"}
        values: 0x13
    alert_rule_test:
      - {alertname: RegentRepairStuck, eval_time: 8m, exp_alerts: []}
      - alertname: RegentRepairStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: "Partitions with a lost replica that cannot be made again: 4."
              runbook: docs/operations.md#a-node-is-down
