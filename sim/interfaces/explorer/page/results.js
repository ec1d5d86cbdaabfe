// Showing answers. The server has put every figure into words already.

import { drawChart } from "./chart.js";
import { labelOf } from "./controls.js";
import { byId, fill, html, list, table } from "./dom.js";
import { change } from "./state.js";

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
  fill("tier-lengths", idle.compares_tiers ? html("p", {}, idle.headline) : null);
}

// `sentences` hold only until the next edit, and `keys` for as long as the scenario marks them.
export function showAssumed(sentences, keys) {
  const labels = keys.map(labelOf).filter((label) => !label.includes(".")).join(", ").toLowerCase();
  const remaining = labels ? [`Still made up, and not read from your deployment: ${labels}.`] : [];
  fill("assumed", list(sentences.length ? sentences : remaining, { class: "warnings", "aria-label": "Assumed" }));
}

function bills({ unit, rows }) {
  const most = Math.max(...rows.map(({ usd }) => usd)) || 1;
  const names = [...new Set(rows.flatMap(({ parts }) => parts.map(({ name }) => name)))];
  const segment = ({ name, usd }) => {
    const node = html("span", { class: `part-${names.indexOf(name) % 4}` });
    node.style.width = `${(100 * usd) / most}%`;
    return node;
  };
  const row = ({ label, text, parts }) => [
    html("span", {}, label),
    html("span", { class: "bar", "aria-hidden": true }, ...parts.map(segment)),
    html("b", { class: "number" }, text),
  ];
  const key = ({ name, text }) => html("li", {}, html("i", { class: `part-${names.indexOf(name) % 4}` }), `${name} ${text}`);
  return html(
    "figure",
    { id: "bills" },
    html("figcaption", {}, `The bill ${unit}`),
    html("div", { class: "bars" }, ...rows.flatMap(row)),
    html("ul", { class: "legend" }, html("li", {}, "Recommended:"), ...rows[0].parts.map(key)),
  );
}

function offers(offered) {
  const button = ({ label, changes }) => {
    const node = html("button", { type: "button" }, label);
    node.addEventListener("click", () => change(changes));
    return node;
  };
  return offered.length ? html("p", { class: "offers" }, ...offered.map(button)) : null;
}

function headline([first, ...rest]) {
  return [html("h2", { class: first.length > 130 ? "answer long" : "answer" }, first), ...rest.map((line) => html("p", { class: "lead" }, line))];
}

function showVerdict(answer) {
  fill(
    "verdict",
    ...headline(answer.verdict),
    offers(answer.offers),
    list(answer.warnings, { class: "warnings", "aria-label": "Warnings" }),
  );
  fill("money", answer.bills ? bills(answer.bills) : answer.chosen && figures(answer.policies[answer.chosen]));
}

export function showStudy(id, study) {
  if (!study) return fill(id);
  const pictures = study.pictures.map(({ title, png }) => html("img", { alt: title, src: `data:image/png;base64,${png}` }));
  const title = html("p", { class: "quiet" }, id === "sweep" ? "Over the scenario's sweep:" : "Among other set-ups:");
  const more = folded(`${id}-more`, "Figures", ...study.tables.map(table), list(study.warnings));
  fill(id, title, ...headline(study.verdict), offers(study.offers), ...pictures, list(study.reasons), more);
}

function showLaunch(launch) {
  byId("launch").hidden = !launch;
  if (!launch) return;
  byId("launch-title").textContent = "To start one replica";
  byId("launch-command").textContent = launch.command;
  byId("copy").textContent = "Copy command";
  const files = Object.entries(launch.files).flatMap(([name, text]) => [
    html("p", {}, `Save this as ${name}:`),
    html("pre", { tabindex: 0 }, text),
  ]);
  fill("launch-notes", list(launch.notes, { class: "quiet" }), ...files);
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
