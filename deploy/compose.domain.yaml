# HTTPS at a public name. With ROOST_DOMAIN=roost.example.com in .env:
#
#   docker compose -f compose.yaml -f deploy/compose.domain.yaml up -d [firecracker]

x-public: &public
  environment:
    ROOST_DOMAIN: ${ROOST_DOMAIN:?put ROOST_DOMAIN=NAME in .env}
    ROOST_LISTEN: 0.0.0.0:443
  ports: !override
    - "80:80"
    - "443:443"
    - "7722:7722"
    - "7800-7829:7800-7829"

services:
  sandbox: *public
  firecracker: *public
