# What the gateway's token needs: nomad acl policy apply roost gateway.policy.hcl

namespace "default" {
  capabilities = ["submit-job", "read-job", "list-jobs"]
}

node {
  policy = "read"
}
