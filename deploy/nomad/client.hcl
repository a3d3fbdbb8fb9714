# A node of a roost fleet. Add `servers` and `tls` in another file.

data_dir             = "/var/lib/nomad"
disable_update_check = true

client {
  enabled = true

  # The time that a runner has to save its disk at the end of a drain.
  max_kill_timeout = "10m"

  meta {
    roost_command = "/opt/roost/bin/roost"
    # Disks, snapshots and images. Only nodes that set this are given machines.
    roost_dir = "/var/lib/roost"
  }

  options {
    "driver.allowlist" = "raw_exec"
    # Leaves out the look-ups of cloud metadata, Consul and Vault.
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
  }
}

# The runner makes the isolation itself, and needs /dev/kvm and namespaces for that.
plugin "raw_exec" {
  config {
    enabled = true
  }
}

acl {
  enabled = true
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
