"""A HorizontalPodAutoscaler, or KEDA's ScaledObject, as `serving.autoscaling`."""

import re
from typing import Any

from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.readers.helm import listed, part
from sim.inputs.spec.scaling import START_S
from sim.units import parse_number

KINDS = ("HorizontalPodAutoscaler", "ScaledObject")
_AT = "serving.autoscaling"
_METRICS = {
    "saturation": r"saturation",
    "kv_usage": r"cache_usage|kv_cache_util|token_usage",
    "queued": r"waiting|queue",
    "running": r"running",
}
_KEDAS_MOST_REPLICAS = 100


def read_autoscaler(document: dict[str, Any], file: str, evidence: Evidence) -> None:
    spec, source = part(document, "spec"), f"{file}: its {document['kind']}"
    keys: dict[str, Any] = {}
    for name, target in _targets(spec):
        metric = next((metric for metric, mark in _METRICS.items() if re.search(mark, name)), None)
        if metric is None or (value := _quantity(target)) is None:
            evidence.unread.append(f"{source} scales on a metric that is not modelled; set {_AT}")
        else:
            keys[f"{_AT}.target.{metric}"] = (
                value / 100 if metric == "kv_usage" and value > 1 else value
            )
    if not keys:
        return
    least = spec.get("minreplicas", spec.get("minreplicacount", 1))
    if least == 0:
        evidence.assumed.append("One replica stays up, since scaling to zero is not modelled.")
    behaviour = part(spec, "behavior") or part(
        part(part(spec, "advanced"), "horizontalpodautoscalerconfig"), "behavior"
    )
    keys |= {
        "serving.min_replicas": least or 1,
        f"{_AT}.max_replicas": spec.get(
            "maxreplicas", spec.get("maxreplicacount", _KEDAS_MOST_REPLICAS)
        ),
        f"{_AT}.scale_down_after": part(behaviour, "scaledown").get("stabilizationwindowseconds"),
    }
    for way in ("up", "down"):
        keys[f"{_AT}.scale_{way}"] = _rate_limit(part(behaviour, f"scale{way}"), source, evidence)
    if part(behaviour, "scaleup").get("stabilizationwindowseconds"):
        evidence.unread.append(
            f"{source} waits before it scales up, which is not modelled; add that to start_time"
        )
    evidence.keys |= {
        path: Given(value, source) for path, value in keys.items() if value is not None
    }
    evidence.assumed.append(
        f"A new replica serves after {START_S} s; {_AT}.start_time corrects that."
    )


def _targets(spec: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the text that names each metric, and its target for one replica."""
    found = []
    for metric in (each for each in listed(spec.get("metrics")) if isinstance(each, dict)):
        own = part(metric, str(metric.get("type")).lower())
        found.append(
            (str(part(own, "metric").get("name")), part(own, "target").get("averagevalue"))
        )
    for trigger in (each for each in listed(spec.get("triggers")) if isinstance(each, dict)):
        own, is_average = (
            part(trigger, "metadata"),
            trigger.get("metrictype", "AverageValue") == "AverageValue",
        )
        found.append(
            (
                str(own.get("query") or own.get("metricname")),
                own.get("threshold") if is_average else None,
            )
        )
    return found


def _quantity(value: Any) -> float | None:
    """Kubernetes writes 0.7 as 700m."""
    text = str(value)
    try:
        return parse_number(text[:-1]) / 1000 if text.endswith("m") else parse_number(text)
    except ValueError:
        return None


def _rate_limit(rules: dict[str, Any], source: str, evidence: Evidence) -> dict[str, Any] | None:
    policies = [each for each in listed(rules.get("policies")) if isinstance(each, dict)]
    in_pods = [each for each in policies if each.get("type") == "Pods"]
    if len(policies) > len(in_pods[:1]) or rules.get("selectpolicy") == "Disabled":
        evidence.unread.append(
            f"{source} limits its rate otherwise than by a number of pods; set {_AT}'s limits"
        )
    return (
        {"replicas": in_pods[0].get("value"), "every": in_pods[0].get("periodseconds")}
        if in_pods
        else None
    )
