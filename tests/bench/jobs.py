"""Five kinds of real work: `jobs.py prepare`, then `jobs.py run`, in an empty folder.

Each job's cost is all that the machine did meanwhile, so this is for a guest with one CPU.
"""

import io
import json
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from rig import machine_busy_ns

SOURCE = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n" + "".join(
    f"int f{n}(char *s) {{ return printf(\"%d\", atoi(s) * {n} + (int)strlen(s)); }}\n"
    for n in range(20))
UNITS, FOLDERS, FILES_EACH, PACKAGES, MODULES_EACH = 8, 500, 40, 30, 20
MODULES = ("argparse asyncio concurrent.futures csv dataclasses decimal email.mime.multipart "
           "http.server json logging.handlers multiprocessing.pool pytest sqlite3 ssl tarfile "
           "unittest.mock urllib.request xml.dom.minidom yaml zipfile").split()
# Eight clients, each of which makes a new connection after 100 requests.
SERVER = """
const http = require("http");
const server = http.createServer((request, reply) => reply.end("x".repeat(2000)));
server.maxRequestsPerSocket = 100;
server.listen(0, "127.0.0.1", async () => {
  const to = {host: "127.0.0.1", port: server.address().port,
              agent: new http.Agent({keepAlive: true})};
  const get = () => new Promise(done => http.get(to, reply => reply.resume().on("end", done)));
  await Promise.all(Array.from({length: 8}, async () => {
    for (let n = 0; n < 800; n++) await get();
  }));
  process.exit();
});
"""
JOBS = {
    "compile": "make -sB -C c CFLAGS=-O2 " + " ".join(f"unit{n}.o" for n in range(UNITS)),
    "git status": "for n in 1 2 3; do git -C tree status --short; done",
    "npm install": "cd app && npm install --offline --no-audit --no-fund --cache cache",
    "Python imports": f"for n in 1 2 3; do python3 -c 'import {', '.join(MODULES)}'; done",
    "server": "node server.js",
}


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def pack(name: str) -> None:
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0"}),
             **{f"lib/m{n}.js": f"exports.m{n} = '{name}';\n" * 100 for n in range(MODULES_EACH)}}
    with tarfile.open(f"app/{name}.tgz", "w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


def prepare() -> None:
    for n in range(UNITS):
        write(f"c/unit{n}.c", SOURCE)
    for n in range(FOLDERS * FILES_EACH):
        write(f"tree/part{n % 20}/folder{n % FOLDERS}/file{n}.txt", "text\n")
    time.sleep(2)  # git reads a file again if it is as new as the index
    subprocess.run("git init -q && git add . && git -c user.name=bench -c user.email= "
                   "-c gc.auto=0 commit -qm tree", shell=True, check=True, cwd="tree")
    for n in range(0, FOLDERS, 10):
        write(f"tree/part{n % 20}/folder{n}/file{n}.txt", "changed\n")
    names = [f"package{n}" for n in range(PACKAGES)]
    write("app/package.json",
          json.dumps({"dependencies": {name: f"file:{name}.tgz" for name in names}}))
    for name in names:
        pack(name)
    write("server.js", SERVER)


def run() -> None:
    costs = {}
    time.sleep(370)  # for so long, ext4 without a journal searches past each inode that was freed
    for name, command in JOBS.items():
        subprocess.run("sync; sleep 5", shell=True)
        before_ns = machine_busy_ns()
        subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)
        time.sleep(1)  # for the daemon's next tick
        costs[name] = machine_busy_ns() - before_ns
    for made in ("app/node_modules", "app/cache"):
        shutil.rmtree(made)
    Path("app/package-lock.json").unlink()
    print(json.dumps(costs))


if __name__ == "__main__":
    {"prepare": prepare, "run": run}[sys.argv[1]]()
