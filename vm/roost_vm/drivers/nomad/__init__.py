"""The parts of the `nomad` driver that need no server: Nomad's API, the job, and disks as chunks."""
