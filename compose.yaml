# docker compose up -d                machines are sandboxes; needs no KVM
# docker compose up -d firecracker    machines are microVMs; needs /dev/kvm
# docker compose --profile kvm logs   the pairing link, for either
# Settings, such as ANTHROPIC_API_KEY, go in a file named .env beside this one. See docs/operators/install.md.

x-server: &server
  build: .
  image: roost
  pull_policy: build
  restart: unless-stopped
  stop_grace_period: 3m # Awake VMs are saved before the server ends.
  env_file:
    - path: .env
      required: false
  volumes:
    - roost:/var/lib/roost
  ports:
    - 127.0.0.1:7700:7700
    - 127.0.0.1:7722:7722
    - 127.0.0.1:7800-7829:7800-7829

x-settings: &settings
  ROOST_PREVIEW_PORTS: 7800-7829 # Docker starts a process for each published port.

services:
  sandbox:
    <<: *server
    environment:
      <<: *settings
      ROOST_DRIVER: sandbox
    # bubblewrap makes namespaces and mounts /proc, which a container may not do by default.
    cap_add: [SYS_ADMIN]
    # From Ubuntu 24.04 on, run scripts/allow-sandboxes, and put APPARMOR_PROFILE=roost-bwrap in .env.
    security_opt:
      - seccomp=unconfined
      - apparmor=${APPARMOR_PROFILE:-unconfined}
      - systempaths=unconfined

  firecracker:
    <<: *server
    profiles: [kvm]
    environment:
      <<: *settings
      ROOST_DRIVER: firecracker
      ROOST_JAILER: "false" # The jailer needs more privileges than a container has by default.
    devices: [/dev/kvm]

volumes:
  roost:
