"""A stand-in for the `tailscale` program, run as a script. Its first argument is the file that holds its state."""

import json
import sys
from pathlib import Path


def main(file, *arguments):
    state = json.loads(file.read_text())
    options = dict(word.partition("=")[::2] for word in arguments if word.startswith("--"))
    match [word for word in arguments if not word.startswith("--")]:
        case ["status"]:
            return print(json.dumps(state["status"]))
        case ["serve", "status"]:
            return print(json.dumps({"Web": state["web"]} if state["web"] else {}))
        case ["cert", _] if state["no_certificate"]:
            sys.exit(state["no_certificate"])
        case ["cert", name] if options == {"--cert-file": "-"}:
            state["certified"] = name
        case ["serve", _] if state.get("denied"):
            sys.exit("Access denied: serve config denied")
        case ["serve", "off"]:
            if not state["web"].pop(f"{state['status']['CertDomains'][0]}:{options['--https']}", None):
                sys.exit("error: handler does not exist")
        case ["serve", target] if "--bg" in options:
            address = f"{state['status']['CertDomains'][0]}:{options['--https']}"
            state["web"][address] = {"Handlers": {"/": {"Proxy": target}}}
        case _:
            sys.exit(f"unknown subcommand: {arguments}")
    file.with_suffix(".new").write_text(json.dumps(state))
    return file.with_suffix(".new").rename(file)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
