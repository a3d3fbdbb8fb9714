# The gateway, on the one node that has its state folder: nomad job run -var node=NAME gateway.nomad.hcl
# Its settings are in roost.toml in that folder. It submits the machines' jobs itself.
# For a gateway with a standby, see gateways.nomad.hcl.

variable "node" {
  type = string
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
    value     = var.node
  }

  group "gateway" {
    count = 1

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
        args    = ["up", "--driver", "nomad"]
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
