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
  subjects: |
    label_replace(
      (up{pod=""} == 1 or up == 1 and on (job, instance) node_load1)
        unless on (job, instance) probe_success,
      "host", "$1", "instance", "(.+?)(?::\\d+)?")
  by: [host]
  changes:
    - {series: 'up{instance=~"$host(:\\d+)?"}', matching: [], to: 0}
    - {series: 'probe_success{instance=~"(.+://)?$host([:/].*)?"}', matching: [], to: 0}
    - {series: '{__name__!~"scrape_.+", instance=~"$host(:\\d+)?"}', matching: [], ends: true}
  rule:
    alert: HostUnreachable
    expr: up{job=~"$job"} == 0
    for: 5m
    summary: '{{ $labels.instance }} does not answer'

- failure: probe_failing
  title: a probed service fails
  subjects: probe_success == 1
  by: [job, instance]
  changes:
    - {series: probe_success, to: 0}
  rule:
    alert: ProbeFailing
    expr: probe_success{job=~"$job"} == 0
    for: 5m
    summary: '{{ $labels.instance }} fails its probe'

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
    - {series: node_filesystem_free_bytes, to: 0, over: 1h}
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
  title: a member of an array fails
  subjects: node_md_disks_required > 1
  by: [job, instance, device]
  changes:
    - {series: 'node_md_disks{state="active"}', add: -1}
    - {series: 'node_md_disks{state="failed"}', add: 1}
    - {series: node_md_degraded, to: 1}
  rule:
    alert: ArrayDegraded
    expr: node_md_disks_required - ignoring (state) node_md_disks{state="active"} > 0
    for: 5m
    summary: '{{ $labels.device }} on {{ $labels.instance }} is short of a drive'

- failure: raid_degraded
  title: a member of a ZFS pool fails
  subjects: node_zfs_zpool_state{state="online"} == 1
  by: [job, instance, zpool]
  changes:
    - {series: 'node_zfs_zpool_state{state="online"}', to: 0}
    - {series: 'node_zfs_zpool_state{state="degraded"}', to: 1}
  rule:
    alert: PoolDegraded
    expr: node_zfs_zpool_state{state!="online"} == 1
    for: 5m
    summary: '{{ $labels.zpool }} on {{ $labels.instance }} is {{ $labels.state }}'

- failure: node_not_ready
  title: a Kubernetes node is not ready
  subjects: kube_node_status_condition{condition="Ready", status="true"} == 1
  by: [node]
  changes:
    - {series: 'kube_node_status_condition{condition="Ready", status="true"}', to: 0}
    - {series: 'kube_node_status_condition{condition="Ready", status="false"}', to: 1}
  rule:
    alert: NodeNotReady
    expr: kube_node_status_condition{condition="Ready", status="true"} == 0
    for: 10m
    summary: '{{ $labels.node }} is not ready'

- failure: workload_unavailable
  title: a deployment has no available pod
  subjects: kube_deployment_spec_replicas > 0
  by: [namespace, deployment]
  changes:
    - {series: '{__name__=~"kube_deployment_status_replicas_(available|ready)"}', to: 0}
    - {series: kube_deployment_status_replicas_unavailable, to_multiple: 1}
    - {series: 'kube_deployment_status_condition{condition="Available", status="true"}', to: 0}
    - {series: 'kube_deployment_status_condition{condition="Available", status="false"}', to: 1}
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
    # Kubernetes waits five minutes between tries.
    - {series: kube_pod_container_status_restarts_total, per_second: 0.0033}
    - {series: '{__name__=~"kube_pod_container_status_(ready|running)"}', to: 0}
    - {series: kube_pod_container_status_waiting, to: 1}
    - series: kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}
      matching: [job, instance, cluster, namespace, pod, container, uid]
      to: 1
      creates: true
    - {series: 'kube_pod_status_ready{condition="true"}', matching: [namespace, pod], to: 0}
    - {series: 'kube_pod_status_ready{condition="false"}', matching: [namespace, pod], to: 1}
  rule:
    alert: ContainerCrashLooping
    expr: max_over_time(kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m]) == 1
    for: 15m
    summary: '{{ $labels.container }} in {{ $labels.pod }} keeps crashing'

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

- failure: filesystem_readonly
  title: a filesystem turns read-only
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
    - {series: certmanager_certificate_expiration_timestamp_seconds, due_in: 2d}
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
