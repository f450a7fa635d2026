"""A Harbor environment without Docker: this machine's programs, read-only, around a root folder of its own."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

_SHARED = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix)


class BubblewrapEnvironment(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    def _here(self, path):
        return self._root / str(path).lstrip("/")

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp(prefix="harbor-root-"))
        for name in ("app", "tmp", "home/agent", "logs/agent", "logs/verifier", "logs/artifacts"):
            self._here(name).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self._root, ignore_errors=True)

    async def upload_file(self, source_path, target_path):
        self._here(target_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, self._here(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._here(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._here(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._here(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        shared = [word for path in _SHARED if os.path.exists(path) for word in ("--ro-bind", path, path)]
        argv = ["bwrap", "--bind", self._root, "/", *shared, "--dev", "/dev", "--bind", "/proc", "/proc"]
        plain = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "HOME": "/home/agent", "LANG": "C.UTF-8"}
        process = await asyncio.create_subprocess_exec(
            *(*argv, "--chdir", cwd or "/app", "bash", "-c", command),
            env=plain | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        async with asyncio.timeout(timeout_sec):
            stdout, stderr = await process.communicate()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
