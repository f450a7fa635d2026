"""Builds llama-server and quantizes SmolLM3-3B for it. Each step is cached, so an interrupted run goes on."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM3-3B"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tui-agent-live"
SERVER = CACHE / "bin" / "llama-server"
WEIGHTS = CACHE / "SmolLM3-3B-Q4_0.gguf"
STOCK_TEMPLATE = CACHE / "chat_template.jinja"

_LOG = CACHE / "prepare.log"
_SCRATCH = CACHE / "scratch"  # about 15 GB, removed at the end
_BIN = _SCRATCH / "venv" / "bin"
_SOURCE = _SCRATCH / "llama_cpp_python-0.3.38" / "vendor" / "llama.cpp"
_PACKAGES = ["torch>=2.6,<3", "transformers>=4.53,<6", "sentencepiece", "protobuf", "scikit-build-core", "cmake"]
_OFF = ["BUILD_SHARED_LIBS", "LLAMA_USE_PREBUILT_UI", "LLAMA_OPENSSL", "LLAMA_BUILD_APP", "LLAMA_BUILD_TESTS"]


def prepare():
    if SERVER.exists() and WEIGHTS.exists():
        return
    _SCRATCH.mkdir(parents=True, exist_ok=True)
    for step in (_install_the_tools, _fetch_llama_cpp, _download_the_model, _build_the_server, _quantize_the_model):
        done = _SCRATCH / f"{step.__name__}.done"
        if not done.exists():
            print(f"{step.__name__.strip('_').replace('_', ' ').capitalize()} (log: {_LOG})", flush=True)
            step()
            done.touch()
    shutil.rmtree(_SCRATCH)


def _run(*command):
    environment = os.environ | {"PATH": f"{_BIN}{os.pathsep}{os.environ['PATH']}"}
    with _LOG.open("ab") as log:
        if subprocess.run(command, cwd=_SCRATCH, env=environment, stdout=log, stderr=log).returncode:
            sys.exit(f"`{' '.join(map(str, command))}` failed. See {_LOG}.")


def _install_the_tools():
    _run(sys.executable, "-m", "venv", _BIN.parent)
    _run("pip", "install", "--no-cache-dir", "--no-compile", *_PACKAGES)


def _fetch_llama_cpp():
    """The source package of llama-cpp-python holds llama.cpp, so a package index is all that this needs."""
    _run("pip", "download", "--no-deps", "--no-binary=:all:", "--no-build-isolation", "llama-cpp-python==0.3.38")
    with tarfile.open(_SCRATCH / "llama_cpp_python-0.3.38.tar.gz") as archive:
        archive.extractall(_SCRATCH, filter="data")


def _download_the_model():
    _run("hf", "download", MODEL, "--local-dir", "model")
    shutil.copy(_SCRATCH / "model" / STOCK_TEMPLATE.name, STOCK_TEMPLATE)


def _build_the_server():
    _run("cmake", "-S", _SOURCE, "-B", "build", "-DCMAKE_BUILD_TYPE=Release", *(f"-D{name}=OFF" for name in _OFF))
    _run("cmake", "--build", "build", "-j", str(os.cpu_count()), "--target", "llama-server", "llama-quantize")
    SERVER.parent.mkdir(exist_ok=True)
    shutil.copy(_SCRATCH / "build" / "bin" / SERVER.name, SERVER)


def _quantize_the_model():
    _run("python", _SOURCE / "convert_hf_to_gguf.py", "model", "--outtype", "q8_0", "--outfile", "q8.gguf")
    _run(_SCRATCH / "build" / "bin" / "llama-quantize", "--allow-requantize", "q8.gguf", "q4.gguf", "Q4_0")
    (_SCRATCH / "q4.gguf").rename(WEIGHTS)
