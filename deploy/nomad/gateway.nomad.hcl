# The gateway, on the one node that has its state folder: nomad job run -var node=NAME gateway.nomad.hcl
# Its settings are in roost.toml in that folder. It submits the machines' jobs itself.
# Once it has run, add -var 'standbys=["NAME"]' for nodes that stand by. Each one's state folder needs that gateway's
# roost.toml and master.key. See docs/operators/standby.md.

variable "node" {
  type = string
}

variable "standbys" {
  type    = list(string)
  default = []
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
    value     = join(",", concat([var.node], var.standbys))
  }

  constraint {
    operator = "distinct_hosts"
    value    = "true"
  }

  group "gateway" {
    count = 1 + length(var.standbys)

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
        args    = concat(["up", "--driver", "nomad"], length(var.standbys) > 0 ? ["--standby"] : [])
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
