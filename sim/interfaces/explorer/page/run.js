// The run in progress, its result, and the pinned one. Only a result of the present scenario can be pinned, copied or saved.

import { showComparison } from "./comparison.js";
import { byId, download } from "./dom.js";
import { showAnswer, showStudy } from "./results.js";
import { runEvents } from "./server.js";

let running = null; // its AbortController
let asked = null; // the arguments of the last run
let shown = null; // `{answer, settings}`
let isCurrent = false; // whether that is of the present scenario
let report = null;
let pinned = JSON.parse(sessionStorage.getItem("pinned"));

function showState(state, words) {
  Object.assign(byId("results").dataset, { current: isCurrent, provisional: isCurrent && shown.answer.provisional });
  byId("run").dataset.state = state;
  byId("status").textContent = words;
  const cancelHadFocus = document.activeElement === byId("cancel");
  byId("progress").hidden = byId("cancel").hidden = state !== "running";
  byId("again").hidden = state !== "stopped";
  byId("pin").disabled = byId("download-report").disabled = !(isCurrent && report);
  byId("plan").disabled = state !== "done" || shown.answer.bills?.unit !== "a month";
  byId("copy").disabled = !isCurrent;
  for (const offer of byId("verdict").querySelectorAll("button")) offer.disabled = !isCurrent;
  if (cancelHadFocus && state === "stopped") byId("again").focus();
}

function showResult() {
  const differs = pinned && shown && JSON.stringify(pinned.settings) !== JSON.stringify(shown.settings);
  if (shown) showAnswer(shown.answer, differs ? pinned.answer : null);
  showComparison(pinned, shown);
}

// After an edit, what is on the page is marked as out of date until the next run replaces it.
export function stopRun(state, words) {
  running?.abort();
  if (state !== "stopped") {
    [isCurrent, report] = [false, null];
    showStudy("sweep", null);
    showStudy("planned", null);
  }
  showState(state, words);
}

export async function startRun(question, settings, refused) {
  running?.abort();
  const { signal } = (running = new AbortController());
  asked = [question, settings, refused];
  showState("running", "Simulating.");
  for await (const event of runEvents(question, signal)) {
    if (signal.aborted) return;
    if (event.error) return refused(event.error);
    if (event.stopped) return stopRun("stopped", event.stopped);
    if (event.done) return showState("done", "Done.");
    if ("progress" in event) byId("progress").value = event.progress;
    if (event.sweep) showStudy("sweep", event.sweep);
    if (event.plan) showStudy("planned", event.plan);
    if (event.answer && !report) {
      [shown, isCurrent] = [{ answer: event.answer, settings }, true];
      showResult();
    }
    report = event.report ?? report;
    if (event.stage) showState("running", event.stage);
  }
}

function pin(result) {
  pinned = result;
  sessionStorage.setItem("pinned", JSON.stringify(pinned));
  showResult();
}

async function copyCommand() {
  try {
    await navigator.clipboard.writeText(byId("launch-command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(byId("launch-command"));
    byId("copy").textContent = "Selected: press Ctrl-C";
  }
}

byId("cancel").addEventListener("click", () => stopRun("stopped", "Cancelled."));
byId("again").addEventListener("click", () => startRun(...asked));
byId("plan").addEventListener("click", () => startRun({ ...asked[0], plan: true }, ...asked.slice(1)));
byId("pin").addEventListener("click", () => pin(shown));
byId("unpin").addEventListener("click", () => {
  pin(null);
  byId("pin").focus();
});
byId("copy").addEventListener("click", copyCommand);
byId("download-report").addEventListener("click", () => download("report.html", report, "text/html"));
