// The run in progress, its result, and the pinned one.

import { byId, download } from "./dom.js";
import { showAnswer, showComparison } from "./results.js";
import { runEvents } from "./server.js";

let running = null; // its AbortController
let shown = null; // `{answer, settings}`
let report = null;
let pinned = JSON.parse(sessionStorage.getItem("pinned"));

function showState(state, words) {
  byId("results").dataset.state = state;
  byId("status").textContent = words;
  const cancelHadFocus = document.activeElement === byId("cancel");
  byId("progress").hidden = byId("cancel").hidden = !["running", "partial"].includes(state);
  byId("again").hidden = state !== "stopped";
  byId("pin").disabled = state !== "done";
  byId("download-report").disabled = state !== "done" || !report;
  if (cancelHadFocus) byId("again").focus();
}

function showResult() {
  const differs = pinned && shown && JSON.stringify(pinned.settings) !== JSON.stringify(shown.settings);
  if (shown) showAnswer(shown.answer, differs ? pinned.answer : null);
  showComparison(pinned, shown);
}

// What is on the page is marked as out of date until the next run replaces it.
export function stopRun(state, words) {
  running?.abort();
  running = null;
  showState(state, words);
}

export async function startRun(body, settings, refused) {
  running?.abort();
  const { signal } = (running = new AbortController());
  report = null;
  byId("progress").removeAttribute("value");
  showState("running", "Simulating your traffic.");
  for await (const event of runEvents(body, signal)) {
    if (signal.aborted) return;
    if ("progress" in event) {
      byId("progress").value = Math.max(byId("progress").value, event.progress);
    } else if (event.answer) {
      shown = { answer: event.answer, settings };
      showResult();
      const next = event.answer.decided ? "Testing how sure it is." : "Sizing the fleet.";
      showState(event.final ? "done" : "partial", event.final ? "Done." : next);
    } else if (event.report) {
      report = event.report;
      showState("done", "Done.");
    } else if (event.error) {
      refused(event.error);
    } else {
      stopRun("stopped", event.stopped);
    }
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
byId("pin").addEventListener("click", () => pin(shown));
byId("unpin").addEventListener("click", () => {
  pin(null);
  byId("pin").focus();
});
byId("copy").addEventListener("click", copyCommand);
byId("download-report").addEventListener("click", () => download("report.html", report, "text/html"));
