"""The values of two Helm charts, as the containers that their templates make of them."""

from typing import Any

from sim.inputs.deploy.flags import compact

# The keys of `vllmConfig`, in helm/templates/deployment-vllm-multi.yaml of
# vllm-project/production-stack.
_FLAGS = {
    "maxmodellen": "--max-model-len",
    "dtype": "--dtype",
    "tensorparallelsize": "--tensor-parallel-size",
    "maxnumseqs": "--max-num-seqs",
    "gpumemoryutilization": "--gpu-memory-utilization",
}


def with_containers(values: Any) -> Any:
    """Return any other document as it is."""
    if not isinstance(values, dict):
        return values
    if models := part(values, "servingenginespec").get("modelspec"):
        has_server = bool(values.get("cacheserverspec"))
        return [
            _stack_container(model, has_server)
            for model in listed(models)
            if isinstance(model, dict)
        ]
    if checkpoint := part(values, "modelartifacts").get("uri"):
        pools = {role: part(values, role) for role in ("prefill", "decode")}
        name = str(checkpoint).removeprefix("hf://")
        return {
            role: _llm_d_pool(pool, name)
            for role, pool in pools.items()
            if pool.get("create", bool(pool))
        }
    return values


def part(data: dict[str, Any], key: str) -> dict[str, Any]:
    return data[key] if isinstance(data.get(key), dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _stack_container(model: dict[str, Any], has_server: bool) -> dict[str, Any]:
    vllm, lmcache = part(model, "vllmconfig"), part(model, "lmcacheconfig")
    arguments = [
        model.get("modelurl"),
        *(word for key in _FLAGS if key in vllm for word in (_FLAGS[key], vllm[key])),
    ]
    # The chart turns it off unless it is asked for.
    if vllm and not vllm.get("enableprefixcaching"):
        arguments.append("--no-enable-prefix-caching")
    arguments += listed(vllm.get("extraargs"))
    variables = {}
    if lmcache.get("enabled"):
        transfer = {
            "kv_connector": "LMCacheConnectorV1",
            "kv_role": lmcache.get("kvrole") or "kv_both",
        }
        arguments += ["--kv-transfer-config", compact(transfer)]
        variables = {
            "LMCACHE_LOCAL_CPU": "False" if lmcache.get("enablepd") else None,
            "LMCACHE_MAX_LOCAL_DISK_SIZE": lmcache.get("diskoffloadingbuffersize"),
            "LMCACHE_REMOTE_URL": "lm://cache-server-service" if has_server else None,
        }
        if str(size := lmcache.get("cpuoffloadingbuffersize") or 0) != "0":
            variables |= {"LMCACHE_LOCAL_CPU": "True", "LMCACHE_MAX_LOCAL_CPU_SIZE": size}
    own = [{"name": name, "value": value} for name, value in variables.items() if value is not None]
    return {
        "image": f"{model.get('repository')}:{model.get('tag')}",
        "command": ["vllm", "serve"],
        "args": arguments,
        "env": [*listed(model.get("env")), *own],
        "replicas": model.get("replicacount", 1),
    }


def _llm_d_pool(pool: dict[str, Any], checkpoint: str) -> dict[str, Any]:
    """In llm-d's modelservice chart, `modelCommand: vllmServe` stands for the program, the model
    and the split.
    """
    sizes = part(pool, "parallelism")
    split = [
        word
        for key in ("tensor", "data")
        if key in sizes
        for word in (f"--{key}-parallel-size", sizes[key])
    ]
    containers = [
        each | {"command": ["vllm", "serve", checkpoint, *split]}
        if each.get("modelcommand") == "vllmServe"
        else each
        for each in listed(pool.get("containers"))
        if isinstance(each, dict)
    ]
    return {"replicas": pool.get("replicas", 1), "containers": containers}
