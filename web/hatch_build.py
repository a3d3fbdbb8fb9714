"""Bundles the app into a wheel. Git ignores the bundle, so the build would otherwise leave it out."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleApp(BuildHookInterface):
    _scratch: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A checkout serves what `make app` built, and other systems than Linux run only the client commands.
        if version == "editable" or sys.platform != "linux" or os.environ.get("ROOST_SKIP_APP"):
            return
        if not shutil.which("npm"):
            raise SystemExit(
                "Building roost's app needs Node and npm: run `sudo apt-get install nodejs npm`, "
                "or set ROOST_SKIP_APP=1 to install only the client commands."
            )
        self._scratch = tempfile.mkdtemp(prefix="roost-app-")
        sources, bundle = Path(self._scratch, "web"), Path(self._scratch, "static")
        shutil.copytree(Path(self.root, "web"), sources, ignore=shutil.ignore_patterns("node_modules"))
        subprocess.run(["npm", "ci", "--no-audit", "--no-fund", "--loglevel=error"], cwd=sources, check=True)
        subprocess.run(["npm", "run", "build", "--", bundle], cwd=sources, check=True)
        build_data["force_include"][str(bundle)] = "roost_server/http/static"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch)
