# Run with `promtool test rules weft-ib.rules_test.yml`. A check without exp_alerts says that the alert is silent.
rule_files: [weft-ib.rules.yml]
evaluation_interval: 1m
tests:
  - name: targets that stop answering
    interval: 1m
    input_series:
      - series: 'up{job="weft-ib-exporter", instance="a"}'
        values: 1x4 0x10
      - series: 'up{job="weft-ib-sm", instance="b"}'
        values: 1x4 0x10
      - series: 'up{job="node", instance="c"}'
        values: 0x15
    alert_rule_test:
      - {alertname: InfiniBandExporterDown, eval_time: 9m}
      - {alertname: InfiniBandManagerDown, eval_time: 9m}
      - {alertname: InfiniBandExporterMissing, eval_time: 10m}
      - alertname: InfiniBandExporterDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: weft-ib-exporter, instance: a}
            exp_annotations:
              summary: The InfiniBand exporter at a does not answer
              description: No alert about its fabric can fire until it does.
      - alertname: InfiniBandManagerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: weft-ib-sm, instance: b}
            exp_annotations:
              summary: The subnet manager at b does not answer
              description: If it was the master, check that another has taken over.

  - name: a job with another name
    interval: 1m
    input_series:
      - series: 'up{job="infiniband", instance="a"}'
        values: 1x5
    alert_rule_test:
      - alertname: InfiniBandExporterMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: weft-ib-exporter}
            exp_annotations:
              summary: Prometheus has no target in the job weft-ib-exporter
              description: Give the scrape job that name, or change the name in these rules.

  - name: sweeps that fail at a, and only once at b
    interval: 1m
    input_series:
      - series: 'weft_ib_sweep_success{instance="a"}'
        values: 0x20
      - series: 'weft_ib_sweep_success{instance="b"}'
        values: 1x8 0 1x10
      - series: 'weft_ib_sweep_age_seconds{instance="a"}'
        values: 0+60x20
      - series: 'weft_ib_sweep_age_seconds{instance="b"}'
        values: 120x20
      - series: 'weft_ib_sweep_problems{instance="a"}'
        values: 2x20
      - series: 'weft_ib_sweep_problems{instance="b"}'
        values: 0x13 1x6
    alert_rule_test:
      - {alertname: InfiniBandSweepFailing, eval_time: 9m}
      - {alertname: InfiniBandSweepStale, eval_time: 15m}
      - {alertname: InfiniBandSweepProblems, eval_time: 14m}
      - alertname: InfiniBandSweepFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The exporter at a cannot read the fabric
              description: Its log has the reason. Its own link may be down, or the fabric may have no routes.
      - alertname: InfiniBandSweepStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The exporter at a serves a sweep that is 20m 0s old
              description: Alerts about ports are out of date. Check the exporter's log and its --interval.
      - alertname: InfiniBandSweepProblems
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The exporter at a cannot read parts of the fabric (2)
              description: Run `weft ib check`, which names each node and port that does not answer.

  - name: no master, then two, then one, while b has no link
    interval: 1m
    input_series:
      - series: 'weft_ib_master_managers{instance="a"}'
        values: 0x4 2x4 1x5
      - series: 'weft_ib_node_info{instance="a", guid="0x1"}'
        values: 1x15
      - series: 'weft_ib_node_info{instance="a", guid="0x2"}'
        values: 1x15
      - series: 'weft_ib_master_managers{instance="b"}'
        values: 0x15
      - series: 'weft_ib_node_info{instance="b", guid="0x3"}'
        values: 1x15
    alert_rule_test:
      - {alertname: InfiniBandNoMasterManager, eval_time: 2m}
      - {alertname: InfiniBandNoMasterManager, eval_time: 15m}
      - {alertname: InfiniBandSeveralMasterManagers, eval_time: 7m}
      - {alertname: InfiniBandSeveralMasterManagers, eval_time: 15m}
      - alertname: InfiniBandNoMasterManager
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The fabric of a has no master subnet manager
              description: No link can become active, and no route is repaired.
      - alertname: InfiniBandSeveralMasterManagers
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The fabric of a has 2 master subnet managers
              description: They overwrite each other's LIDs and routes. `weft ib check` names them. Compare their SM_Keys.

  - name: links go down to a spine, to a host that has replaced another, and to an aggregation node, and port 4 never had a cable
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x4 stale
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="old", peer_port="7", peer_role="host"}'
        values: 1x1 stale
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="gpu1", peer_port="7", peer_role="host"}'
        values: _ _ 1x2 stale
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="3", name="leaf", role="switch", peer_name="sharp", peer_port="7", peer_role="aggregation_node"}'
        values: 1x4 stale
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="1"}'
        values: 4x4 1x40 4
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="2"}'
        values: 4x4 1x40 4
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="3"}'
        values: 4x4 1x40 4
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="4"}'
        values: 1x46
    alert_rule_test:
      - {alertname: InfiniBandSwitchLinkDown, eval_time: 9m}
      - {alertname: InfiniBandHostLinkDown, eval_time: 24m}
      - {alertname: InfiniBandSwitchLinkDown, eval_time: 46m}
      - {alertname: InfiniBandHostLinkDown, eval_time: 46m}
      - alertname: InfiniBandSwitchLinkDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: The link from leaf[1] to spine[7] is down
              description: The fabric has lost bandwidth or a switch. Check the cable, and the power of the other switch.
      - alertname: InfiniBandHostLinkDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "2", name: leaf, peer_name: gpu1, peer_port: "7"}
            exp_annotations:
              summary: The link from leaf[2] to gpu1[7] is down
              description: The host is off, or its adapter or cable has failed.

  - name: a link that went down 23h50m ago is forgotten after a day
    interval: 1m
    input_series:
      - series: 'port:weft_ib_link_seen:timestamp{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: -85800
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="1"}'
        values: 1x10
    alert_rule_test:
      - alertname: InfiniBandSwitchLinkDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: The link from leaf[1] to spine[7] is down
              description: The fabric has lost bandwidth or a switch. Check the cable, and the power of the other switch.
      - {alertname: InfiniBandSwitchLinkDown, eval_time: 10m}

  - name: a link stays in the state Init
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x10
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x10
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="3", name="leaf", role="switch", peer_name="sharp", peer_port="7", peer_role="aggregation_node"}'
        values: 1x10
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="1"}'
        values: 2x10
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="2"}'
        values: 2 3 4x8
      - series: 'weft_ib_port_state{instance="a", guid="0x1", port="3"}'
        values: 2x10
    alert_rule_test:
      - {alertname: InfiniBandLinkNotActive, eval_time: 9m}
      - alertname: InfiniBandLinkNotActive
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: The link from leaf[1] to spine[7] is up but not active
              description: It carries no data. The subnet manager's log may say why it has not activated the link.

  - name: a link flaps and is down just now, and another host reboots
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x57 stale
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x60
      - series: 'weft_ib_port_link_downs_total{instance="a", guid="0x1", port="1"}'
        values: 0x39 0+1x8 8x8 stale
      - series: 'weft_ib_port_link_downs_total{instance="a", guid="0x1", port="2"}'
        values: 50x39 52x20
    alert_rule_test:
      - {alertname: InfiniBandLinkFlapping, eval_time: 43m}
      - alertname: InfiniBandLinkFlapping
        eval_time: 58m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: The link from leaf[1] to spine[7] went down 8 times in an hour
              description: Unless the host keeps rebooting, reseat or replace the cable.

  - name: a host's degraded link fires once, also while a renamed peer has two series
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="old", peer_port="7", peer_role="host"}'
        values: 1x8
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="gpu1", peer_port="7", peer_role="host"}'
        values: _x9 1x20
      - series: 'weft_ib_port_name_info{instance="a", guid="0x2", port="7", name="gpu1", role="host", peer_name="leaf", peer_port="1", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_degraded{instance="a", guid="0x1", port="1"}'
        values: 1x30
      - series: 'weft_ib_port_degraded{instance="a", guid="0x2", port="7"}'
        values: 1x30
      - series: 'weft_ib_port_degraded{instance="a", guid="0x1", port="2"}'
        values: 0x30
    alert_rule_test:
      - {alertname: InfiniBandLinkDegraded, eval_time: 8m}
      - alertname: InfiniBandLinkDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: gpu1, peer_port: "7"}
            exp_annotations:
              summary: The link from leaf[1] to gpu1[7] runs below its width or speed
              description: It slows every job that crosses it. Reset the port, and reseat or replace the cable.

  - name: symbol errors go on at port 1, come once at port 2, and are few at port 3
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="3", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_symbol_errors_total{instance="a", guid="0x1", port="1"}'
        values: 0+2x30
      - series: 'weft_ib_port_symbol_errors_total{instance="a", guid="0x1", port="2"}'
        values: 0x8 5000x21
      - series: 'weft_ib_port_symbol_errors_total{instance="a", guid="0x1", port="3"}'
        values: 900+0.5x30
    alert_rule_test:
      - {alertname: InfiniBandSymbolErrors, eval_time: 19m}
      - alertname: InfiniBandSymbolErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: leaf[1] had 30 symbol errors from spine[7] in 15 minutes
              description: The signal is poor. Clean, reseat or replace the cable.

  - name: the same with receive errors
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="3", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_receive_errors_total{instance="a", guid="0x1", port="1"}'
        values: 0+2x30
      - series: 'weft_ib_port_receive_errors_total{instance="a", guid="0x1", port="2"}'
        values: 0x8 5000x21
      - series: 'weft_ib_port_receive_errors_total{instance="a", guid="0x1", port="3"}'
        values: 900+0.5x30
    alert_rule_test:
      - {alertname: InfiniBandReceiveErrors, eval_time: 19m}
      - alertname: InfiniBandReceiveErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: leaf[1] received 30 bad packets from spine[7] in 15 minutes
              description: Each has to be sent again. Clean, reseat or replace the cable.

  - name: the same with discards
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="3", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x30
      - series: 'weft_ib_port_transmit_discards_total{instance="a", guid="0x1", port="1"}'
        values: 0+20x30
      - series: 'weft_ib_port_transmit_discards_total{instance="a", guid="0x1", port="2"}'
        values: 0x8 5000x21
      - series: 'weft_ib_port_transmit_discards_total{instance="a", guid="0x1", port="3"}'
        values: 900+5x30
    alert_rule_test:
      - {alertname: InfiniBandTransmitDiscards, eval_time: 19m}
      - alertname: InfiniBandTransmitDiscards
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: leaf[1] discarded 300 packets for spine[7] in 15 minutes
              description: The peer has stalled, the path is badly congested, or the packets exceed the MTU of the link.

  - name: one port waits much, and another little
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x35
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x35
      - series: 'weft_ib_port_transmit_wait_ticks_total{instance="a", guid="0x1", port="1"}'
        values: 0+6e9x35
      - series: 'weft_ib_port_transmit_wait_ticks_total{instance="a", guid="0x1", port="2"}'
        values: 0+6e8x35
    alert_rule_test:
      - {alertname: InfiniBandCongestion, eval_time: 29m}
      - alertname: InfiniBandCongestion
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7"}
            exp_annotations:
              summary: leaf[1] waits 100M ticks a second to send to spine[7]
              description: Follow the waiting ports downstream to find the slow receiver or the overloaded link.

  - name: saturated counters
    interval: 1m
    input_series:
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="1", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x15
      - series: 'weft_ib_port_name_info{instance="a", guid="0x1", port="2", name="leaf", role="switch", peer_name="spine", peer_port="7", peer_role="switch"}'
        values: 1x15
      - series: 'weft_ib_port_saturation_info{instance="a", guid="0x1", port="1", counter="PortRcvErrors"}'
        values: 1x15
      - series: 'weft_ib_port_saturation_info{instance="a", guid="0x1", port="1", counter="PortXmitWait"}'
        values: 1x15
      - series: 'weft_ib_port_saturation_info{instance="a", guid="0x1", port="2", counter="PortXmitWait"}'
        values: 1x15
    alert_rule_test:
      - {alertname: InfiniBandCounterSaturated, eval_time: 14m}
      - {alertname: InfiniBandWaitCountersSaturated, eval_time: 14m}
      - alertname: InfiniBandCounterSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, guid: "0x1", port: "1", name: leaf, peer_name: spine, peer_port: "7", counter: PortRcvErrors}
            exp_annotations:
              summary: PortRcvErrors of leaf[1], which leads to spine[7], is saturated
              description: It counts no more, so its alert cannot fire. Reset it with `weft ib counters PORT --reset`.
      - alertname: InfiniBandWaitCountersSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: The fabric of a has ports whose PortXmitWait is saturated (2)
              description: Congestion cannot be seen at those ports. Reset them with `weft ib counters --reset`.

  - name: a master with problems, a standby that had some as master, and a manager that is neither
    interval: 1m
    input_series:
      - series: 'weft_ib_sm_state{instance="a", state="master"}'
        values: 1x10
      - series: 'weft_ib_sm_state{instance="a", state="standby"}'
        values: 0x10
      - series: 'weft_ib_sm_state{instance="b", state="master"}'
        values: 0x10
      - series: 'weft_ib_sm_state{instance="b", state="standby"}'
        values: 1x10
      - series: 'weft_ib_sm_state{instance="c", state="master"}'
        values: 0x10
      - series: 'weft_ib_sm_state{instance="c", state="standby"}'
        values: 0x10
      - series: 'weft_ib_sm_state{instance="c", state="discovering"}'
        values: 1x10
      - series: 'weft_ib_sm_problems{instance="a"}'
        values: 3x10
      - series: 'weft_ib_sm_problems{instance="b"}'
        values: 3x10
      - series: 'weft_ib_sm_busiest_link_ratio{instance="a"}'
        values: 3.5x10
      - series: 'weft_ib_sm_busiest_link_ratio{instance="b"}'
        values: 2x10
      - series: 'weft_ib_sm_held_down_ports{instance="a"}'
        values: 2x10
      - series: 'weft_ib_sm_held_down_ports{instance="b"}'
        values: 0x10
    alert_rule_test:
      - {alertname: InfiniBandManagerProblems, eval_time: 9m}
      - {alertname: InfiniBandManagerNotReady, eval_time: 9m}
      - {alertname: InfiniBandPortsHeldDown, eval_time: 4m}
      - {alertname: InfiniBandRoutesUneven, eval_time: 9m}
      - alertname: InfiniBandRoutesUneven
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The busiest link under the subnet manager at a has 3.5 times its share of routes
              description: Look for missing cables with `weft ib check`, and for wrong tiers with `weft ib discover`.
      - alertname: InfiniBandManagerProblems
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The subnet manager at a cannot configure parts of the fabric (3)
              description: Its log names each.
      - alertname: InfiniBandManagerNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: The subnet manager at c is neither master nor standby
              description: Its port may have no link. Its log has the reason.
      - alertname: InfiniBandPortsHeldDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The subnet manager at a holds down ports that flap (2)
              description: Its log names them. Reseat or replace their cables.
