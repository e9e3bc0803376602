# The failures that are drilled, the most important first. docs/drills.md describes the form.

- failure: target_down
  title: the $job exporter dies
  subjects: up == 1
  by: [job, instance]
  changes:
    - {series: up, to: 0}
    - {series: '{__name__=~".+", __name__!~"scrape_.+"}', ends: true}
  rule:
    alert: ExporterDown
    expr: up{job=~"$job"} == 0
    for: 5m
    summary: Prometheus cannot scrape {{ $labels.job }} on {{ $labels.instance }}

- failure: host_down
  title: a host goes down
  # A probe's instance is not where it runs, and a pod's address is no host.
  subjects: &hosts |
    label_replace(
      (up{pod=""} == 1 or up == 1 and on (job, instance) node_load1)
        unless on (job, instance) probe_success,
      "host", "$1", "instance", "(.+?)(?::\\d+)?")
  by: [host]
  changes:
    - &host_up {series: up, of: *hosts, matching: [job, instance], to: 0}
    - &host_series {series: '{__name__=~".+", __name__!~"scrape_.+"}', of: *hosts, matching: [job, instance], ends: true}
    # A probe's `up` is that of the prober, so its probes end if it is known to run on this host.
    - series: up
      of: &probes_from_host |
        probe_success * on () group_left (host) topk(1, label_replace(
          blackbox_exporter_build_info, "host", "$1", "instance", "(.+?)(?::\\d+)?"))
        and on () count(blackbox_exporter_build_info) == 1
      matching: [job, instance]
      to: 0
    - {series: '{__name__=~"probe_.+"}', of: *probes_from_host, matching: [job, instance], ends: true}
    - series: '{__name__=~"probe_(success|http_status_code)", instance=~"(.+://)?$host([:/].*)?"}'
      matching: []
      to: 0
  rule: &host_rule
    alert: HostUnreachable
    expr: up{job=~"$job"} == 0
    for: 5m
    summary: '{{ $labels.instance }} does not answer'

- failure: host_down
  way: with the prober
  title: a probed host goes down and takes the prober with it
  caveat: to tell on which host the prober runs, scrape the blackbox exporter's own metrics
  subjects: |
    label_replace(up == 1 unless on (job, instance) probe_success, "host", "$1", "instance", "(.+?)(?::\\d+)?")
    and on (host) label_replace(probe_success, "host", "$1", "instance", "(?:.+://)?([^:/]+).*")
    unless on () count(blackbox_exporter_build_info) == 1
  by: [host]
  changes:
    - *host_up
    - *host_series
    - {series: up, of: probe_success, matching: [job, instance], to: 0}
    - {series: '{__name__=~"probe_.+"}', matching: [], ends: true}
  rule: *host_rule

- failure: probe_failing
  title: a probed service fails
  subjects: probe_success == 1
  by: [job, instance]
  changes:
    - {series: '{__name__=~"probe_(success|http_status_code)"}', to: 0}
    # With no connection, the prober sees no certificate.
    - {series: '{__name__=~"probe_(ssl|tls)_.+"}', ends: true}
  rule: &probe_rule
    alert: ProbeFailing
    expr: probe_success{job=~"$job"} == 0
    for: 5m
    summary: '{{ $labels.instance }} fails its probe'

- failure: probe_failing
  way: with an error
  title: a probed site answers with an error
  subjects: probe_success == 1 and on (job, instance) probe_http_status_code
  by: [job, instance]
  changes:
    - {series: probe_success, to: 0}
    - {series: probe_http_status_code, to: 503}
  rule: *probe_rule

- failure: database_down
  title: a database is down
  subjects: |
    label_replace({__name__=~"(pg|pgbouncer|mysql|redis|mongodb|memcached|mssql)_up"} == 1,
      "database", "$1", "__name__", "(.+)_up")
  by: [job, instance]
  changes:
    - {series: '{__name__="$__name__"}', to: 0}
    - {series: '{__name__=~"$database.+", __name__!~".+_(exporter|scrape)_.+"}', ends: true}
  rule:
    alert: DatabaseDown
    expr: '{__name__="$__name__"} == 0'
    for: 2m
    summary: The database behind {{ $labels.instance }} does not answer

- failure: requests_fail
  title: a service answers every request with an error
  # Each of a job's series goes on at its own rate, as errors. The counter's name is put aside,
  # since `rate` drops it.
  subjects: |
    label_replace(label_replace(sum by (job, counter) (rate(label_replace(
      {__name__=~".*(request|response)s?_(total|.*count)", code=~"2..",
       __name__!~"(prom|alertmanager_|rest_client_|vm_|grafana_).*|.*(size|client).*"},
      "counter", "$1", "__name__", "(.+)")[15m:1m])) > 0,
    "__name__", "$1", "counter", "(.+)"), "counter", "", "", "")
  by: [job, __name__]
  changes:
    - series: '{__name__="$__name__", code="500"}'
      of: |
        label_replace(label_replace(sum without (code) (rate(label_replace(
          {__name__=~".*(request|response)s?_(total|.*count)", code=~"[1-5]..",
           __name__!~"(prom|alertmanager_|rest_client_|vm_|grafana_).*|.*(size|client).*"},
          "counter", "$1", "__name__", "(.+)")[15m:1m])) > 0,
        "__name__", "$1", "counter", "(.+)"), "counter", "", "", "")
      matching: [...]
      per_second_multiple: 1
      creates: true
    - {series: '{__name__="$__name__", code!~"5.."}', per_second: 0}
  rule:
    alert: RequestsFailing
    expr: |
      sum by (job) (rate({__name__="$__name__", code=~"5.."}[5m]))
      / sum by (job) (rate({__name__="$__name__"}[5m])) > 0.1
    for: 10m
    summary: '{{ $labels.job }} answers over a tenth of its requests with an error'

- failure: requests_fail
  title: a service answers every request with an error
  # The same, for counters that call the label `status`.
  subjects: |
    label_replace(label_replace(sum by (job, counter) (rate(label_replace(
      {__name__=~".*(request|response)s?_(total|.*count)", status=~"2..",
       __name__!~"(prom|alertmanager_|rest_client_|vm_|grafana_).*|.*(size|client).*"},
      "counter", "$1", "__name__", "(.+)")[15m:1m])) > 0,
    "__name__", "$1", "counter", "(.+)"), "counter", "", "", "")
  by: [job, __name__]
  changes:
    - series: '{__name__="$__name__", status="500"}'
      of: |
        label_replace(label_replace(sum without (status) (rate(label_replace(
          {__name__=~".*(request|response)s?_(total|.*count)", status=~"[1-5]..",
           __name__!~"(prom|alertmanager_|rest_client_|vm_|grafana_).*|.*(size|client).*"},
          "counter", "$1", "__name__", "(.+)")[15m:1m])) > 0,
        "__name__", "$1", "counter", "(.+)"), "counter", "", "", "")
      matching: [...]
      per_second_multiple: 1
      creates: true
    - {series: '{__name__="$__name__", status!~"5.."}', per_second: 0}
  rule:
    alert: RequestsFailing
    expr: |
      sum by (job) (rate({__name__="$__name__", status=~"5.."}[5m]))
      / sum by (job) (rate({__name__="$__name__"}[5m])) > 0.1
    for: 10m
    summary: '{{ $labels.job }} answers over a tenth of its requests with an error'

- failure: disk_full
  title: a filesystem fills up
  subjects: |
    node_filesystem_avail_bytes{
      fstype!~"(dev)?tmpfs|ramfs|rootfs|overlay|squashfs|erofs|iso9660|nsfs|autofs|efivarfs|fuse\\..+",
      mountpoint!~"/(run|dev|sys|proc|snap)(/.*)?|/var/lib/(docker|kubelet|containers)/.+"
    } > 0 unless node_filesystem_readonly == 1
  by: [job, instance, mountpoint]
  changes:
    - {series: node_filesystem_avail_bytes, to: 0, over: 1h}
    # What is free includes root's reserve, which other users cannot fill.
    - {series: node_filesystem_free_bytes, add_multiple: -1, over: 1h}
  rule:
    alert: FilesystemAlmostFull
    expr: node_filesystem_avail_bytes{fstype=~"$fstype"} / node_filesystem_size_bytes < 0.05
    for: 10m
    summary: '{{ $labels.mountpoint }} on {{ $labels.instance }} has under 5% left'

- failure: disk_full
  title: a volume fills up
  subjects: kubelet_volume_stats_capacity_bytes > 0
  by: [namespace, persistentvolumeclaim]
  changes:
    - {series: kubelet_volume_stats_available_bytes, to: 0, over: 1h}
    - {series: kubelet_volume_stats_used_bytes, to_multiple: 1, over: 1h}
  rule:
    alert: VolumeAlmostFull
    expr: kubelet_volume_stats_available_bytes / kubelet_volume_stats_capacity_bytes < 0.05
    for: 10m
    summary: '{{ $labels.persistentvolumeclaim }} has under 5% left'

- failure: raid_degraded
  title: a member of an array is marked as failed
  caveat: &raid_0 on RAID 0, mdadm counts every member as active whatever happens to it
  subjects: node_md_disks_required > 1
  by: [job, instance, device]
  changes:
    - {series: 'node_md_disks{state="active"}', add: -1}
    - {series: 'node_md_disks{state="failed"}', add: 1}
    - {series: node_md_degraded, to: 1}
  rule: &array_rule
    alert: ArrayDegraded
    expr: node_md_disks_required - ignoring (state) node_md_disks{state="active"} > 0
    for: 5m
    summary: '{{ $labels.device }} on {{ $labels.instance }} is short of a drive'

- failure: raid_degraded
  way: removed
  title: a member of an array drops off the bus
  caveat: *raid_0
  subjects: node_md_disks_required > 1
  by: [job, instance, device]
  changes:
    # It is removed from the array at once, and so never counts as failed.
    - {series: 'node_md_disks{state="active"}', add: -1}
    - {series: node_md_degraded, to: 1}
  rule: *array_rule

- failure: raid_degraded
  title: a member of a ZFS pool fails
  subjects: node_zfs_zpool_state{state="online"} == 1
  by: [job, instance, zpool]
  changes:
    - {series: 'node_zfs_zpool_state{state="online"}', to: 0}
    - {series: 'node_zfs_zpool_state{state="degraded"}', to: 1}
  rule: &pool_rule
    alert: PoolNotOnline
    expr: node_zfs_zpool_state{state="online"} == 0
    for: 5m
    summary: '{{ $labels.zpool }} on {{ $labels.instance }} is not online'

- failure: raid_degraded
  way: suspended
  title: a ZFS pool loses a member that it cannot spare
  subjects: node_zfs_zpool_state{state="online"} == 1
  by: [job, instance, zpool]
  changes:
    - {series: 'node_zfs_zpool_state{state="online"}', to: 0}
    # Before node_exporter 1.6 there is no such state, and then all are 0.
    - {series: 'node_zfs_zpool_state{state="suspended"}', to: 1}
  rule: *pool_rule

- failure: node_not_ready
  title: a Kubernetes node reports that it is not ready
  subjects: kube_node_status_condition{condition="Ready", status="true"} == 1
  by: [node]
  changes:
    - {series: 'kube_node_status_condition{condition="Ready", status="true"}', to: 0}
    - {series: 'kube_node_status_condition{condition="Ready", status="false"}', to: 1}
  rule: &node_rule
    alert: NodeNotReady
    expr: kube_node_status_condition{condition="Ready", status="true"} == 0
    for: 10m
    summary: '{{ $labels.node }} is not ready'

- failure: node_not_ready
  way: unknown
  title: a Kubernetes node stops reporting
  subjects: kube_node_status_condition{condition="Ready", status="true"} == 1
  by: [node]
  changes:
    - {series: 'kube_node_status_condition{condition="Ready", status="true"}', to: 0}
    - {series: 'kube_node_status_condition{condition="Ready", status="unknown"}', to: 1}
  rule: *node_rule

- failure: workload_unavailable
  title: a deployment has no available pod
  subjects: kube_deployment_spec_replicas > 0
  by: [namespace, deployment]
  changes:
    - {series: '{__name__=~"kube_deployment_status_replicas_(available|ready)"}', to: 0}
    - {series: kube_deployment_status_replicas_unavailable, to_multiple: 1}
    # It stays Available with no pod at all, if so many may be unavailable.
    - series: kube_deployment_status_condition{condition="Available", status="true"}
      of: &needs_a_pod |
        kube_deployment_spec_replicas unless kube_deployment_spec_replicas
          <= kube_deployment_spec_strategy_rollingupdate_max_unavailable
      to: 0
    - {series: 'kube_deployment_status_condition{condition="Available", status="false"}', of: *needs_a_pod, to: 1}
  rule:
    alert: DeploymentUnavailable
    expr: kube_deployment_status_replicas_available == 0 and kube_deployment_spec_replicas > 0
    for: 10m
    summary: '{{ $labels.deployment }} has no available pod'

- failure: workload_unavailable
  title: a stateful set has no ready pod
  subjects: kube_statefulset_replicas > 0
  by: [namespace, statefulset]
  changes:
    - {series: '{__name__=~"kube_statefulset_status_replicas_(available|ready)"}', to: 0}
  rule:
    alert: StatefulSetUnavailable
    expr: kube_statefulset_status_replicas_ready == 0 and kube_statefulset_replicas > 0
    for: 10m
    summary: '{{ $labels.statefulset }} has no ready pod'

- failure: workload_unavailable
  title: a daemon set has no available pod
  subjects: kube_daemonset_status_desired_number_scheduled > 0
  by: [namespace, daemonset]
  changes:
    - {series: '{__name__=~"kube_daemonset_status_number_(available|ready)"}', to: 0}
    - {series: kube_daemonset_status_number_unavailable, to_multiple: 1}
  rule:
    alert: DaemonSetUnavailable
    expr: kube_daemonset_status_number_unavailable > 0
    for: 15m
    summary: '{{ $labels.daemonset }} has pods that are not available'

- failure: crash_loop
  title: a container crashes again and again
  # One container of each workload. Its pods' names differ only in a generated ending.
  subjects: |
    topk by (namespace, workload) (1, label_replace(
      kube_pod_container_status_restarts_total * 0
        unless on (namespace, pod) kube_pod_status_phase{phase!="Running"} == 1,
      "workload", "$1", "pod",
      "(.+?)(?:(?:-[b-df-hj-np-tv-z\\d]{8,10})?-[b-df-hj-np-tv-z\\d]{5}|-\\d+)?"))
  by: [namespace, pod, container]
  changes:
    # Kubernetes waits five minutes between tries, and during each the container is not waiting.
    - {series: kube_pod_container_status_restarts_total, add: 1, every: 5m30s}
    - {series: '{__name__=~"kube_pod_container_status_(ready|running)"}', to: 0}
    - {series: kube_pod_container_status_waiting, to: 1, every: 5m30s}
    - series: kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}
      matching: [job, instance, cluster, namespace, pod, container, uid]
      to: 1
      every: 5m30s
      creates: true
    - {series: 'kube_pod_status_ready{condition="true"}', matching: [namespace, pod], to: 0}
    - {series: 'kube_pod_status_ready{condition="false"}', matching: [namespace, pod], to: 1}
  rule:
    alert: ContainerCrashLooping
    expr: max_over_time(kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m]) == 1
    for: 15m
    summary: '{{ $labels.container }} in {{ $labels.pod }} keeps crashing'

- failure: container_stops
  title: a container stops
  subjects: container_start_time_seconds{name!="", pod=""}
  by: [job, instance, name]
  changes:
    # cAdvisor gives its samples times of their own, so Prometheus does not mark their end.
    - {series: '{__name__=~"container_.+"}', ends: true, lingers: true}
  rule:
    alert: ContainerGone
    expr: |
      group by (instance, name) (last_over_time(container_start_time_seconds{name!=""}[1h]))
      unless group by (instance, name) (container_start_time_seconds)
    for: 5m
    summary: '{{ $labels.name }} on {{ $labels.instance }} has stopped'

- failure: schedule_stops
  title: a scheduled job stops running
  # Times in the recent past that keep advancing. The value is the time between runs, or a day.
  subjects: |
    label_replace(label_replace(clamp_min(3600
      * count_over_time(label_replace(
        {__name__=~".*(last|success|backup|mtime|finish|complet).*", __name__=~".*(time|seconds|date).*",
         __name__!~"(go|process|container|prometheus|alertmanager|vm.*|probe|kube_(pod|job|lease))_.*|.*(reload|duration|_total|_count|_sum|_bucket).*"}
        > time() - 35 * 86400 <= time(), "timer", "$1", "__name__", "(.+)")[15d:1h])
      / (changes(label_replace(
        {__name__=~".*(last|success|backup|mtime|finish|complet).*", __name__=~".*(time|seconds|date).*",
         __name__!~"(go|process|container|prometheus|alertmanager|vm.*|probe|kube_(pod|job|lease))_.*|.*(reload|duration|_total|_count|_sum|_bucket).*"}
        > time() - 35 * 86400 <= time(), "timer", "$1", "__name__", "(.+)")[15d:1h]) >= 2), 86400)
      and on (job, instance) up == 1,
    "__name__", "$1", "timer", "(.+)"), "timer", "", "", "")
  by: [...]
  slow_after: 1d
  changes:
    - {series: '{__name__="$__name__"}', age_multiple: 3}
  rule:
    alert: ScheduledJobLate
    expr: 'time() - {__name__="$__name__"} > 2 * 86400'
    for: 10m
    summary: A scheduled job on {{ $labels.instance }} has not run for two days

- failure: memory_exhausted
  title: a host runs out of memory
  subjects: node_memory_MemAvailable_bytes > 0
  by: [job, instance]
  changes:
    - series: '{__name__=~"node_memory_(MemAvailable|MemFree|Buffers|Cached|SReclaimable)_bytes"}'
      to: 0
      over: 30m
  rule:
    alert: MemoryAlmostGone
    expr: node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes < 0.05
    for: 10m
    summary: '{{ $labels.instance }} has under 5% of its memory left'

# This comes first, and so takes the place of the next for its subjects.
- failure: filesystem_readonly
  title: an ext4 filesystem turns read-only after an error
  caveat: &hidden_flag from Linux 6.12, an ext4 that an error made read-only shows only to node_exporter 1.12 on Linux 6.15 or later
  subjects: |
    node_filesystem_readonly{fstype="ext4", mountpoint!~"/var/lib/(docker|kubelet|containers)/.+"} == 0
    and on (job, instance) (
      node_uname_info{release=~"6\\.1[2-4]\\..*"}
      or (node_uname_info{release=~"(6\\.(1[5-9]|[2-9]\\d)|[7-9]\\.\\d+)\\..*"}
          and on (job, instance) node_exporter_build_info{version=~"(0\\.\\d+|1\\.(\\d|1[01]))\\..*"}))
  by: [job, instance, mountpoint]
  changes: []

- failure: filesystem_readonly
  title: a filesystem turns read-only
  caveat: *hidden_flag
  subjects: |
    node_filesystem_readonly{
      fstype!~"(dev)?tmpfs|ramfs|rootfs|overlay|squashfs|erofs|iso9660|nsfs|autofs|efivarfs|fuse\\..+",
      mountpoint!~"/(run|dev|sys|proc|snap)(/.*)?|/var/lib/(docker|kubelet|containers)/.+"
    } == 0
  by: [job, instance, mountpoint]
  changes:
    - {series: node_filesystem_readonly, to: 1}
  rule:
    alert: FilesystemTurnedReadOnly
    expr: node_filesystem_readonly{fstype=~"$fstype"} == 1
    for: 5m
    summary: '{{ $labels.mountpoint }} on {{ $labels.instance }} is read-only'

- failure: certificate_expiring
  title: a certificate has two days left
  subjects: probe_ssl_earliest_cert_expiry - time() > 2 * 86400
  by: [job, instance]
  slow_after: 1d
  changes:
    - {series: '{__name__=~"probe_ssl_(earliest_cert_expiry|last_chain_expiry_timestamp_seconds)"}', due_in: 2d}
  rule:
    alert: CertificateAboutToExpire
    expr: probe_ssl_earliest_cert_expiry - time() < 7 * 86400
    for: 1h
    summary: The certificate of {{ $labels.instance }} expires within a week

- failure: certificate_expiring
  title: a certificate of cert-manager has two days left
  subjects: certmanager_certificate_expiration_timestamp_seconds - time() > 2 * 86400
  by: [namespace, exported_namespace, name]
  slow_after: 1d
  changes:
    - {series: '{__name__=~"certmanager_certificate_(expiration|not_after)_timestamp_seconds"}', due_in: 2d}
    # By default a certificate lasts 90 days, and is due for renewal when a third of that is left.
    - {series: certmanager_certificate_renewal_timestamp_seconds, due_in: -28d}
    - {series: certmanager_certificate_not_before_timestamp_seconds, due_in: -88d}
  rule:
    alert: CertificateNotRenewed
    expr: certmanager_certificate_expiration_timestamp_seconds - time() < 7 * 86400
    for: 1h
    summary: The certificate {{ $labels.name }} expires within a week

- failure: cpu_pinned
  title: a host's CPUs are pinned
  subjects: count by (job, instance) (node_cpu_seconds_total{mode="idle"})
  by: [job, instance]
  changes:
    - {series: 'node_cpu_seconds_total{mode="user"}', per_second: 1}
    - {series: node_cpu_seconds_total, per_second: 0}
    # Two busy processes for each CPU.
    - {series: node_load1, to_multiple: 2, over: 1m}
    - {series: node_load5, to_multiple: 2, over: 5m}
    - {series: node_load15, to_multiple: 2, over: 15m}
  rule:
    alert: CpuPinned
    expr: avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m])) < 0.02
    for: 30m
    summary: '{{ $labels.instance }} has had no idle time for half an hour'

- failure: target_silent
  title: one target goes silent while its job stays
  # As a host that pushes its samples does, or one that leaves discovery. A pod is meant to leave.
  subjects: |
    up{pod=""} == 1 and on (job) count by (job) (up) > 1 unless on (job, instance) probe_success
  by: [job, instance]
  changes:
    - {series: '{__name__=~".+"}', ends: true}
  rule:
    alert: TargetSilent
    expr: last_over_time(up{job=~"$job"}[6h]) unless up
    for: 10m
    summary: '{{ $labels.instance }} of {{ $labels.job }} has gone silent'

- failure: job_gone
  title: a whole job drops out of discovery
  subjects: count by (job) (up{job!=""})
  by: [job]
  changes:
    - {series: '{__name__=~".+"}', ends: true}
  rule:
    alert: JobMissing
    expr: absent(up{job="$job"})
    for: 10m
    summary: The job {{ $labels.job }} has no targets
