"""Starts `server` on the loopback, sends it chats, and records its log and its metrics for the
tests of `import`.
"""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from dev.conformance.vllm_driver.engine import write_checkpoint

RECORD = Path(__file__).parent.parent / "recorded" / "vllm_serve.json.gz"
_FLAGS = (
    "--served-model-name meta-llama/Llama-3.1-8B-Instruct --max-model-len 4096 "
    "--kv-offloading-size 8"
)
_CHATS, _TURNS, _TURN_TOKENS = 12, 3, 700
_MOST_START_S = 300


def _wait_for(client: httpx.Client, server: subprocess.Popen, log: Path) -> str:
    for _ in range(_MOST_START_S):
        if server.poll() is not None:
            break
        try:
            return client.get("/metrics").text
        except httpx.TransportError:
            time.sleep(1)
    raise RuntimeError(f"the server did not start:\n{log.read_text()[-3000:]}")


def _chat(client: httpx.Client) -> dict[str, int]:
    """Return what the answers say of their prompts."""
    draws, totals = random.Random(0), {"requests": 0, "prompt_tokens": 0, "cached_tokens": 0}
    prompts: list[list[int]] = [[] for _ in range(_CHATS)]
    for prompt in prompts * _TURNS:
        prompt += draws.choices(range(100, 10_000), k=_TURN_TOKENS)
        answer = client.post(
            "/v1/completions", json={"prompt": prompt, "max_tokens": 5, "ignore_eos": True}
        )
        usage = answer.raise_for_status().json()["usage"]
        totals["requests"] += 1
        totals["prompt_tokens"] += usage["prompt_tokens"]
        totals["cached_tokens"] += (usage["prompt_tokens_details"] or {}).get("cached_tokens", 0)
    return totals


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    with TemporaryDirectory() as folder, (log := Path(folder) / "log").open("w") as output:
        write_checkpoint(Path(folder))
        flags = (
            f"{_FLAGS} --host 127.0.0.1 --port {port} --skip-tokenizer-init "
            "--enable-prompt-tokens-details"
        )
        command = [
            sys.executable,
            "-m",
            "dev.conformance.vllm_driver.server",
            folder,
            *flags.split(),
        ]
        server = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | {"VLLM_LOGGING_LEVEL": "INFO"}
        )
        try:
            record = {"before": _wait_for(client, server, log), "usage": _chat(client)}
            record |= {"after": client.get("/metrics").text, "log": log.read_text()}
        finally:
            server.terminate()
            server.wait()
    text = (
        json.dumps(record).replace(folder, "/checkpoint").replace(sysconfig.get_path("purelib"), "")
    )
    RECORD.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
