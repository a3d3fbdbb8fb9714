# A gateway on each of these nodes, of which one is active: nomad job run -var 'nodes=["a", "b"]' gateways.nomad.hcl
# It replaces gateway.nomad.hcl, which must have run once. Each node's state folder needs that gateway's roost.toml and
# master.key. See docs/operators/standby.md.

variable "nodes" {
  type = list(string)
}

variable "state_dir" {
  type    = string
  default = "/var/lib/roost-gateway"
}

job "roost-gateway" {
  type     = "service"
  priority = 80

  constraint {
    attribute = "${node.unique.name}"
    operator  = "set_contains_any"
    value     = join(",", var.nodes)
  }

  constraint {
    operator = "distinct_hosts"
    value    = "true"
  }

  group "gateway" {
    count = length(var.nodes)

    restart {
      attempts = 10
      interval = "1m"
      delay    = "2s"
      mode     = "delay"
    }

    task "gateway" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "1m"

      config {
        command = "${meta.roost_command}"
        args    = ["up", "--driver", "nomad", "--standby"]
      }

      env {
        ROOST_STATE_DIR = var.state_dir
      }

      resources {
        cpu    = 1000
        memory = 2048
      }
    }
  }
}
