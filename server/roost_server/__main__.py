"""`python -m roost_server` is the `roost` command."""

from roost_server.cli.main import main

main()
