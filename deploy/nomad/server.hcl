# A Nomad server for a roost fleet. Add your addresses, `server_join`, gossip key and `tls` in another file.

data_dir             = "/var/lib/nomad"
disable_update_check = true

server {
  enabled          = true
  bootstrap_expect = 3

  default_scheduler_config {
    # Nomad's default fills one node before it uses the next.
    scheduler_algorithm = "spread"
  }
}

# Whoever can submit a job is root on every node.
acl {
  enabled = true
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
