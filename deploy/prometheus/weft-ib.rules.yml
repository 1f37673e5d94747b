# Alerts for `weft ib exporter` and `weft ib sm`. docs/infiniband-monitoring.md describes them.
groups:
  - name: weft-ib-exporter
    rules:
      - alert: InfiniBandExporterDown
        expr: up{job="weft-ib-exporter"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The InfiniBand exporter at {{ $labels.instance }} does not answer'
          description: No alert about its fabric can fire until it does.

      - alert: InfiniBandExporterMissing
        expr: absent(up{job="weft-ib-exporter"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Prometheus has no target in the job weft-ib-exporter'
          description: Give the scrape job that name, or change the name in these rules.

      - alert: InfiniBandSweepFailing
        expr: weft_ib_sweep_success == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: 'The exporter at {{ $labels.instance }} cannot read the fabric'
          description: Its log has the reason. Its own link may be down, or the fabric may have no routes.

      - alert: InfiniBandSweepStale
        expr: weft_ib_sweep_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The exporter at {{ $labels.instance }} serves a sweep that is {{ $value | humanizeDuration }} old'
          description: Alerts about ports are out of date. Check the exporter's log and its --interval.

      - alert: InfiniBandSweepProblems
        expr: weft_ib_sweep_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'The exporter at {{ $labels.instance }} cannot read parts of the fabric ({{ $value }})'
          description: Run `weft ib check`, which names each node and port that does not answer.

      # An exporter whose own link is down sees one node and no manager.
      - alert: InfiniBandNoMasterManager
        expr: |
          weft_ib_master_managers == 0
          and on (instance) count by (instance) (weft_ib_node_info) > 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: 'The fabric of {{ $labels.instance }} has no master subnet manager'
          description: No link can become active, and no route is repaired.

      - alert: InfiniBandSeveralMasterManagers
        expr: weft_ib_master_managers > 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: 'The fabric of {{ $labels.instance }} has {{ $value }} master subnet managers'
          description: They overwrite each other's LIDs and routes. `weft ib check` names them. Compare their SM_Keys.

  - name: weft-ib-ports
    rules:
      # When each port last had a peer, with the names of both ends. The exporter has no names for a port that is down, so this
      # series keeps them for a day. The alerts below add 0 times it to get its labels, and topk picks the newer of two series.
      - record: port:weft_ib_link_seen:timestamp
        expr: |
          timestamp(weft_ib_port_name_info{peer_name!=""})
          or on (instance, guid, port) port:weft_ib_link_seen:timestamp > time() - 24 * 3600
          or on (instance, guid, port) timestamp(weft_ib_port_name_info{port!="0"})

      - alert: InfiniBandSwitchLinkDown
        expr: |
          (weft_ib_port_state == 1)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp{role="switch", peer_role="switch"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The link from {{ $labels.name }}[{{ $labels.port }}] to {{ $labels.peer_name }}[{{ $labels.peer_port }}] is down'
          description: The fabric has lost bandwidth or a switch. Check the cable, and the power of the other switch.

      # The delay lets a host reboot.
      - alert: InfiniBandHostLinkDown
        expr: |
          (weft_ib_port_state == 1)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp{peer_role=~"host|router"})
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: 'The link from {{ $labels.name }}[{{ $labels.port }}] to {{ $labels.peer_name }}[{{ $labels.peer_port }}] is down'
          description: The host is off, or its adapter or cable has failed.

      - alert: InfiniBandLinkNotActive
        expr: |
          (weft_ib_port_state == 2 or weft_ib_port_state == 3)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp{role="switch", peer_role!="aggregation_node"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The link from {{ $labels.name }}[{{ $labels.port }}] to {{ $labels.peer_name }}[{{ $labels.peer_port }}] is up but not active'
          description: It carries no data. The subnet manager's log may say why it has not activated the link.

      - alert: InfiniBandLinkFlapping
        expr: |
          (increase(weft_ib_port_link_downs_total[1h]) >= 5)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp{role="switch"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'The link from {{ $labels.name }}[{{ $labels.port }}] to {{ $labels.peer_name }}[{{ $labels.peer_port }}] went down {{ $value | printf "%.0f" }} times in an hour'
          description: Unless the host keeps rebooting, reseat or replace the cable.

      - alert: InfiniBandLinkDegraded
        expr: |
          (weft_ib_port_degraded == 1)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp{role="switch"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The link from {{ $labels.name }}[{{ $labels.port }}] to {{ $labels.peer_name }}[{{ $labels.peer_port }}] runs below its width or speed'
          description: It slows every job that crosses it. Reset the port, and reseat or replace the cable.

      # In the next three, `for` is longer than the range, so that the single burst of a link that comes up fires nothing.
      - alert: InfiniBandSymbolErrors
        expr: |
          (increase(weft_ib_port_symbol_errors_total[15m]) > 10)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }}[{{ $labels.port }}] had {{ $value | printf "%.0f" }} symbol errors from {{ $labels.peer_name }}[{{ $labels.peer_port }}] in 15 minutes'
          description: The signal is poor. Clean, reseat or replace the cable.

      - alert: InfiniBandReceiveErrors
        expr: |
          (increase(weft_ib_port_receive_errors_total[15m]) > 10)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }}[{{ $labels.port }}] received {{ $value | printf "%.0f" }} bad packets from {{ $labels.peer_name }}[{{ $labels.peer_port }}] in 15 minutes'
          description: Each has to be sent again. Clean, reseat or replace the cable.

      - alert: InfiniBandTransmitDiscards
        expr: |
          (increase(weft_ib_port_transmit_discards_total[15m]) > 100)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }}[{{ $labels.port }}] discarded {{ $value | printf "%.0f" }} packets for {{ $labels.peer_name }}[{{ $labels.peer_port }}] in 15 minutes'
          description: The peer has stalled, the path is badly congested, or the packets exceed the MTU of the link.

      # The length of a tick depends on the device. Set the threshold from what the dashboard shows under a healthy load.
      - alert: InfiniBandCongestion
        expr: |
          (rate(weft_ib_port_transmit_wait_ticks_total[5m]) > 5e7)
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp)
        for: 30m
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.name }}[{{ $labels.port }}] waits {{ $value | humanize }} ticks a second to send to {{ $labels.peer_name }}[{{ $labels.peer_port }}]'
          description: Follow the waiting ports downstream to find the slow receiver or the overloaded link.

      - alert: InfiniBandCounterSaturated
        expr: |
          (weft_ib_port_saturation_info{counter!="PortXmitWait"})
          + on (instance, guid, port) group_left (name, peer_name, peer_port)
          0 * topk by (instance, guid, port) (1, port:weft_ib_link_seen:timestamp)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.counter }} of {{ $labels.name }}[{{ $labels.port }}], which leads to {{ $labels.peer_name }}[{{ $labels.peer_port }}], is saturated'
          description: It counts no more, so its alert cannot fire. Reset it with `weft ib counters PORT --reset`.

      # Where PortXmitWait has 32 bits, it soon saturates at every busy port, so there is one alert for the fabric.
      - alert: InfiniBandWaitCountersSaturated
        expr: count by (job, instance) (weft_ib_port_saturation_info{counter="PortXmitWait"})
        for: 15m
        labels: {severity: info}
        annotations:
          summary: 'The fabric of {{ $labels.instance }} has ports whose PortXmitWait is saturated ({{ $value }})'
          description: Congestion cannot be seen at those ports. Reset them with `weft ib counters --reset`.

  - name: weft-ib-sm
    rules:
      - alert: InfiniBandManagerDown
        expr: up{job="weft-ib-sm"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The subnet manager at {{ $labels.instance }} does not answer'
          description: If it was the master, check that another has taken over.

      - alert: InfiniBandManagerNotReady
        expr: sum without (state) (weft_ib_sm_state{state=~"master|standby"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The subnet manager at {{ $labels.instance }} is neither master nor standby'
          description: Its port may have no link. Its log has the reason.

      - alert: InfiniBandManagerProblems
        expr: weft_ib_sm_problems > 0 and on (instance) weft_ib_sm_state{state="master"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The subnet manager at {{ $labels.instance }} cannot configure parts of the fabric ({{ $value }})'
          description: Its log names each.

      - alert: InfiniBandPortsHeldDown
        expr: weft_ib_sm_held_down_ports > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The subnet manager at {{ $labels.instance }} holds down ports that flap ({{ $value }})'
          description: Its log names them. Reseat or replace their cables.

      - alert: InfiniBandRoutesUneven
        expr: weft_ib_sm_busiest_link_ratio > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The busiest link under the subnet manager at {{ $labels.instance }} has {{ $value | humanize }} times its share of routes'
          description: Look for missing cables with `weft ib check`, and for wrong tiers with `weft ib discover`.
