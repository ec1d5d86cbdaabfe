// The scenario's text is the one state. Controls change it, the address holds it, and everything else follows from it.

import { showControls, showError, whenEdited } from "./controls.js";
import { byId, download } from "./dom.js";
import { showIdle } from "./results.js";
import { startRun, stopRun } from "./run.js";
import { ask } from "./server.js";

const yaml = byId("yaml");
let changes = {}; // what has been typed into controls, and is not yet in the text
let lastKey = null; // of the control that was changed last; null after any other change
let latestUpdate = 0;
let lastRun = null;

function refuse(error) {
  lastRun = null;
  showError(error, lastKey);
  stopRun("refused", error.key ? "There is no answer until the marked setting is corrected." : error.message);
}

async function update() {
  const [thisUpdate, sent] = [++latestUpdate, yaml.value];
  const answer = await ask("scenario", { text: sent, changes });
  if (thisUpdate !== latestUpdate || yaml.value !== sent) return; // a later change has its own update
  if (answer.text !== undefined) {
    changes = {};
    if (answer.text !== sent) yaml.value = answer.text;
  }
  const capacity = byId("capacity").value;
  history.replaceState(null, "", `#${new URLSearchParams({ scenario: yaml.value, ...(capacity && { capacity }) })}`);
  if (answer.controls) showControls(answer.controls, changeControl, lastKey);
  if (answer.idle) showIdle(answer.idle);
  byId("idle").classList.toggle("stale", !answer.idle);
  if (answer.error) return refuse(answer.error);
  showError(null);
  const run = { text: yaml.value, capacity: capacity ? capacity === "true" : null };
  if (JSON.stringify(run) === lastRun) return;
  lastRun = JSON.stringify(run);
  startRun(run, answer.settings, refuse);
}

function changeControl(key, value) {
  changes = { ...changes, [key]: value };
  lastKey = key;
  update();
}

// It runs even if the text is the same, since an upload may have replaced a file that the text names.
function open(text) {
  [yaml.value, changes, lastKey, lastRun] = [text, {}, null, null];
  byId("upload-error").textContent = "";
  update();
}

function openAddress(fallback) {
  const held = new URLSearchParams(location.hash.slice(1));
  byId("capacity").value = ["true", "false"].includes(held.get("capacity")) ? held.get("capacity") : "";
  open(held.get("scenario") ?? fallback);
}

async function upload(file, limitBytes) {
  const form = new FormData();
  form.append("file", file);
  form.append("text", yaml.value);
  const tooLarge = `${file.name}: larger than the limit of ${limitBytes / 1e6} MB; use a part of it, or the command line`;
  const answer = file.size > limitBytes ? { error: { message: tooLarge } } : await ask("upload", form);
  if (answer.error) byId("upload-error").textContent = answer.error.message;
  else open(answer.text);
}

async function readCommand() {
  const body = { command: byId("command").value, fleet_of: byId("keep-fleet").checked ? yaml.value : null };
  const answer = await ask("command", body);
  byId("command-error").textContent = answer.error?.message ?? "";
  if (answer.error) return;
  byId("command-dialog").close();
  open(answer.text);
}

function offerStarts({ shipped, upload_bytes: limitBytes }) {
  for (const [name, text] of Object.entries(shipped)) {
    byId("shipped").append(new Option(`${name}: ${text.split("\n")[0].replace(/^# */, "")}`, name));
  }
  byId("shipped").addEventListener("change", ({ target }) => target.value && open(shipped[target.value]));
  byId("upload").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", async ({ target }) => {
    if (target.files.length) await upload(target.files[0], limitBytes);
    target.value = "";
  });
  byId("paste").addEventListener("click", () => byId("command-dialog").showModal());
  byId("close-command").addEventListener("click", () => byId("command-dialog").close());
  byId("read-command").addEventListener("click", readCommand);
}

whenEdited(yaml, () => {
  lastKey = null;
  update();
});
byId("capacity").addEventListener("change", update);
byId("again").addEventListener("click", () => {
  lastRun = null;
  update();
});
byId("skip").addEventListener("click", () => byId("results").focus());
byId("download-scenario").addEventListener("click", () => download("scenario.yaml", yaml.value, "application/yaml"));

const start = await ask("start");
if (start.error) {
  refuse(start.error);
} else {
  offerStarts(start);
  addEventListener("hashchange", () => openAddress(start.text));
  openAddress(start.text);
}
