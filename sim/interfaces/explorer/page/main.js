// Shows the state: the controls, the YAML and the answer all follow from it.

import { forgetTyping, showControlError, showControls } from "./controls.js";
import { byId, download } from "./dom.js";
import { showText, showTextError } from "./editor.js";
import { showAssumed, showIdle } from "./results.js";
import { startRun, stopRun } from "./run.js";
import { ask } from "./server.js";
import { offerStarts } from "./starts.js";
import { canUndo, retry, setCapacity, settledText, start } from "./state.js";

let lastKey = null; // of the control that was changed last; null after any other change

function showError(error) {
  showTextError(showControlError(error, lastKey) ? null : error);
}

function refuse(error) {
  if (error.unreachable) {
    unreachable(error);
    return retry();
  }
  showError(error);
  stopRun("refused", "There is no answer until the marked setting is corrected.");
}

function unreachable(error) {
  stopRun("refused", error.message);
}

function edited(state, field) {
  if (!state.changes.length) forgetTyping();
  showText(state.text);
  byId("capacity").value = state.capacity;
  byId("undo").disabled = !canUndo();
  byId("upload-error").textContent = "";
  stopRun("editing", field ? "Waiting for you to finish typing." : "Reading the scenario.");
}

function described(state, answer, applied) {
  lastKey = applied.at(-1)?.[0] ?? null;
  showText(state.text);
  if (answer.controls) showControls(answer.controls);
  else if (!applied.length) forgetTyping();
  if (answer.idle) showIdle(answer.idle);
  for (const id of ["idle", "tier-lengths"]) byId(id).classList.toggle("stale", !answer.idle);
  if (answer.error) return refuse(answer.error);
  showError(null);
  showAssumed(state.assumed, answer.assumed);
  startRun({ text: state.text, capacity: state.capacity ? state.capacity === "true" : null }, answer.settings, refuse);
}

byId("capacity").addEventListener("change", ({ target }) => setCapacity(target.value));
byId("undo").addEventListener("click", () => history.back());
byId("skip").addEventListener("click", () => {
  byId("results").focus({ preventScroll: true });
  byId("results").scrollIntoView();
});
byId("download-scenario").addEventListener("click", async () => download("scenario.yaml", await settledText(), "application/yaml"));

const first = await ask("start");
if (first.error) {
  unreachable(first.error);
} else {
  offerStarts(first);
  start(first.text, { edited, described, unreachable });
}
