"""Run the official MCP conformance suite's client scenarios against our transport.

    uv run python conformance/run.py [SCENARIO ...]

It needs npm, which fetches the suite and Node 22. Every server listens on loopback.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

HERE = Path(__file__).parent.resolve()
PACKAGES = ["node@22", "@modelcontextprotocol/conformance@0.2.0-alpha.12"]
VERSIONS = ("2025-11-25", "2026-07-28")
NOT_APPLICABLE = {
    "elicitation-*": "There is no user to fill in a form, so the client does not offer elicitation.",
    "sep-2640-*": "The client reads no skills or resources.",
    "auth/dpop*": "An OAuth extension. It is the work of the object in auth=, and the SDK has none for it.",
    "auth/wif-jwt-bearer": "An OAuth extension, as above.",
    "auth/enterprise-managed-authorization": "An OAuth extension that needs the user's identity provider.",
}


def main(chosen):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *PACKAGES], check=True)
        modules = Path(folder, "node_modules")
        suite = [modules / ".bin/node", "--require", HERE / "loopback.cjs", modules / ".bin/conformance"]
        client = shlex.join([sys.executable, str(HERE / "client.py")])
        listing = subprocess.check_output([*suite, "list", "--client"], text=True)
        failures = 0
        for name, tags in re.findall(r"- (\S+) \[(.*)\]", listing):
            if chosen and not any(fnmatch(name, pattern) for pattern in chosen):
                continue
            if reason := next((why for kind, why in NOT_APPLICABLE.items() if fnmatch(name, kind)), None):
                print(f"skip  {name}: {reason}")
                continue
            for version in [version for version in VERSIONS if version in tags] or [None]:
                command = [*suite, "client", "--command", client, "--scenario", name]
                command += ["--spec-version", version] if version else []
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                print(f"{'FAIL' if done.returncode else 'pass'}  {name} {version or tags}", flush=True)
                if done.returncode:
                    failures += 1
                    print(done.stdout, done.stderr, file=sys.stderr)
        return bool(failures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
