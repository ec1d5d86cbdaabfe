"""Record the log and the metrics of a real `vllm serve`, for the tests of `kvworth import`.

This module starts `server.py` on the loopback interface, and sends it a few chats.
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
_CHATS = 12
_TURNS = 3
_TURN_TOKENS = 700
_START_TIMEOUT_S = 300


def _wait_for_metrics(client: httpx.Client, server: subprocess.Popen, log: Path) -> str:
    """Wait for the server to start, and return its first page of metrics."""
    for _ in range(_START_TIMEOUT_S):
        if server.poll() is not None:
            break
        try:
            return client.get("/metrics").text
        except httpx.TransportError:
            time.sleep(1)
    raise RuntimeError(f"the server did not start:\n{log.read_text()[-3000:]}")


def _send_chats(client: httpx.Client) -> dict[str, int]:
    """Send every turn of every chat, and return the totals of the usage that the server reports."""
    draws = random.Random(0)
    totals = {"requests": 0, "prompt_tokens": 0, "cached_tokens": 0}
    prompts: list[list[int]] = [[] for _ in range(_CHATS)]
    # The chats take turns, and each turn extends its chat's prompt in place.
    for prompt in prompts * _TURNS:
        prompt += draws.choices(range(100, 10_000), k=_TURN_TOKENS)
        answer = client.post(
            "/v1/completions", json={"prompt": prompt, "max_tokens": 5, "ignore_eos": True}
        )
        usage = answer.raise_for_status().json()["usage"]
        totals["requests"] += 1
        totals["prompt_tokens"] += usage["prompt_tokens"]
        details = usage["prompt_tokens_details"] or {}
        totals["cached_tokens"] += details.get("cached_tokens", 0)
    return totals


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _record_session(folder: Path) -> dict[str, object]:
    """Return the server's metrics before and after the chats, its reported usage and its log."""
    port = _free_port()
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    write_checkpoint(folder)
    flags = (
        f"{_FLAGS} --host 127.0.0.1 --port {port} --skip-tokenizer-init "
        "--enable-prompt-tokens-details"
    )
    module = "dev.conformance.vllm_driver.server"
    command = [sys.executable, "-m", module, str(folder), *flags.split()]
    environment = os.environ | {"VLLM_LOGGING_LEVEL": "INFO"}
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        try:
            before = _wait_for_metrics(client, server, log)
            usage = _send_chats(client)
            after = client.get("/metrics").text
            return {"before": before, "usage": usage, "after": after, "log": log.read_text()}
        finally:
            server.terminate()
            server.wait()


def main() -> None:
    with TemporaryDirectory() as folder:
        record = _record_session(Path(folder))
    # Keep local paths out of the recording.
    text = json.dumps(record).replace(folder, "/checkpoint")
    text = text.replace(sysconfig.get_path("purelib"), "")
    RECORD.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
