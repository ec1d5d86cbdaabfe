"""Run the real `vllm serve` with workers that compute nothing. It takes vLLM's own arguments."""

import os
import sys
from concurrent.futures import Future
from typing import Any

# Importing this module sets vLLM's platform, so it must come before vLLM's modules.
from dev.conformance.vllm_driver.engine import layer_configs

# isort: split
from vllm.distributed.kv_transfer.kv_connector.v1.offloading.common import OffloadingWorkerMetadata
from vllm.entrypoints.cli.main import main
from vllm.v1.executor.abstract import Executor
from vllm.v1.outputs import KVConnectorOutput, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes

from sim.inputs.spec.catalog import load_model

MODEL = load_model("llama-3.1-8b")
KV_MEMORY_BYTES = 2**30
LOAD_BYTES_PER_S = 2e9  # what the workers claim to have measured
_TOKEN_BYTES = 131_072  # the model's KV for one token
# The workers' constant replies, by the name of the method that vLLM calls.
_ANSWERS = {
    "get_supported_kv_cache_layouts": ["LBNHC"],
    "determine_available_memory": KV_MEMORY_BYTES,
    "get_supported_tasks": ("generate",),
    "compile_or_warm_up_model": CompilationTimes(0, 0),
}


class IdleWorkers(Executor):
    """An executor that answers vLLM's calls itself, and finishes every step and copy at once."""

    def _init_executor(self) -> None:
        self._prompt_tokens: dict[str, int] = {}
        self._output: Any = None

    def check_health(self) -> None:
        pass

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def collective_rpc(
        self,
        method: str,
        timeout: Any = None,
        args: tuple = (),
        kwargs: Any = None,
        non_block: bool = False,
    ) -> list[Any]:
        if method == "execute_model":
            plan = args[0]
            self._output = self._step(plan)
            # If the step computes tokens, vLLM collects its output later with `sample_tokens`.
            answer = None if plan.total_num_scheduled_tokens else self._output
        elif method == "get_kv_cache_layer_configs":
            answer = layer_configs(self.vllm_config, MODEL)
        elif method == "sample_tokens":
            answer = self._output
        else:
            answer = _ANSWERS.get(method)
        if not non_block:
            return [answer]
        done: Future[Any] = Future()
        done.set_result(answer)
        return [done]

    def _step(self, plan: Any) -> Any:
        running = plan.scheduled_cached_reqs
        computed = dict(zip(running.req_ids, running.num_computed_tokens, strict=True))
        for request in plan.scheduled_new_reqs:
            computed[request.req_id] = request.num_computed_tokens
            self._prompt_tokens[request.req_id] = len(request.prompt_token_ids)
        scheduled = plan.num_scheduled_tokens
        sampled = []
        for request_id, tokens in scheduled.items():
            prefill_is_done = computed[request_id] + tokens >= self._prompt_tokens[request_id]
            sampled.append([1] if prefill_is_done else [])  # the sampled token id is always 1
        transfers = self._transfer(plan.kv_connector_metadata)
        return ModelRunnerOutput(
            req_ids=list(scheduled), sampled_token_ids=sampled, kv_connector_output=transfers
        )

    def _transfer(self, jobs: Any) -> Any:
        finished = OffloadingWorkerMetadata(dict.fromkeys(jobs.load_jobs | jobs.store_jobs, 1))
        for job in jobs.load_jobs.values():
            size_bytes = len(job.dst_spec.block_ids) * self.cache_config.block_size * _TOKEN_BYTES
            finished.transfer_stats.load.record(size_bytes, size_bytes / LOAD_BYTES_PER_S)
        loaded = {job.req_id for job in jobs.load_jobs.values()}
        return KVConnectorOutput(finished_recving=loaded, kv_connector_worker_meta=finished)


if __name__ == "__main__":
    Executor.get_class = staticmethod(lambda config: IdleWorkers)
    # A forked engine process inherits the replaced executor, whereas a spawned one would not.
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"
    sys.argv[:1] = ["vllm", "serve"]
    main()
