# Each night, on every node, deletes the disks that are saved in S3 and have not been used there for eight days.

job "roost-prune" {
  type = "sysbatch"

  periodic {
    crons            = ["17 3 * * *"]
    prohibit_overlap = true
  }

  constraint {
    attribute = "${meta.roost_dir}"
    operator  = "is_set"
  }

  group "prune" {
    task "prune" {
      driver = "raw_exec"

      config {
        command = "${meta.roost_command}"
        args    = ["node", "prune", "--days", "8"]
      }

      env {
        ROOST_STATE_DIR = "${meta.roost_dir}"
      }

      resources {
        cpu    = 100
        memory = 256
      }
    }
  }
}
