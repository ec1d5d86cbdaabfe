// Showing answers. The server has put every figure into words already.

import { drawChart } from "./chart.js";
import { byId, fill, html, list, table } from "./dom.js";

const figures = (pairs) =>
  html("dl", { class: "figures" }, ...pairs.map(([label, value]) =>
    html("div", {}, html("dt", {}, label), html("dd", {}, value))));

// It stays open if it was.
function folded(id, summary, ...children) {
  return html("details", byId(id)?.open ? { id, open: "" } : { id }, html("summary", {}, summary), ...children);
}

export function showIdle(idle) {
  const more = folded("idle-more", idle.headline, table(idle.table), list(idle.points));
  fill("idle", html("h2", {}, "One request on an idle replica"), figures(idle.figures), more);
}

function showVerdict(answer) {
  const [first, ...rest] = answer.verdict;
  fill(
    "verdict",
    html("h2", { class: first.length > 90 ? "long" : "" }, first),
    html("p", { class: "lead" }, rest.join(" ")),
    answer.chosen && html("p", { class: "quiet" }, `With policy '${answer.chosen}':`),
    answer.chosen && figures(answer.policies[answer.chosen]),
    list(answer.warnings, { class: "warnings", "aria-label": "Warnings" }),
  );
}

function showLaunch(launch) {
  byId("launch").hidden = !launch;
  if (!launch) return;
  byId("launch-title").textContent = `To start one replica with '${launch.policy}'`;
  byId("launch-command").textContent = launch.command;
  byId("copy").textContent = "Copy command";
  fill("launch-notes", list(launch.notes, { class: "quiet" }));
}

function pinnedSeries(chart, pinned) {
  const series = pinned?.charts.find((each) => each.id === chart.id)?.series ?? [];
  return series.length === 1 ? series[0] : series.find((each) => each.name === pinned.chosen);
}

export function showAnswer(answer, pinned) {
  showVerdict(answer);
  fill("charts", ...answer.charts.map((chart) => drawChart(chart, pinnedSeries(chart, pinned))));
  fill(
    "evidence",
    html("h2", {}, "Why"),
    list(answer.reasons),
    ...answer.tables.map(table),
    answer.details.length && folded("run-more", "Your own fleet, and its tiers and links", ...answer.details.map(table)),
  );
  showLaunch(answer.launch);
}

function changedSettings(before, now) {
  const keys = [...new Set([...Object.keys(before), ...Object.keys(now)])];
  return keys.filter((key) => before[key] !== now[key]).map((key) => [key, before[key] ?? "-", now[key] ?? "-"]);
}

// Each result is `{answer, settings}`.
export function showComparison(pinned, current) {
  byId("comparison").hidden = !pinned;
  if (!pinned) return;
  const changes = current ? changedSettings(pinned.settings, current.settings) : [];
  if (!changes.length) {
    fill("differences", html("p", {}, "Pinned. Change a setting to see the two side by side."));
    return;
  }
  const [before, now] = [pinned, current].map(({ answer }) =>
    new Map([["Policy to use", answer.chosen ?? "-"], ...(answer.policies[answer.chosen] ?? [])]));
  const rows = [...now].map(([label, value]) => [label, before.get(label) ?? "-", value]);
  for (const [name, [[label, value]]] of Object.entries(current.answer.policies)) {
    const earlier = new Map(pinned.answer.policies[name] ?? []).get(label);
    rows.push([`${label} with '${name}'`, earlier ?? "-", value]);
  }
  fill("differences", table({ header: ["", "pinned", "now"], rows: [...changes, ...rows], text_columns: 1 }));
  byId("differences").querySelectorAll("tbody tr").forEach((row, i) => row.classList.toggle("setting", i < changes.length));
}
