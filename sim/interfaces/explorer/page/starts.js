// Starting from an example, a launch command or a file.

import { byId, fill, html } from "./dom.js";
import { ask } from "./server.js";
import { open, settledText } from "./state.js";

function begin(start) {
  open(start);
  for (const id of ["settings", "results"]) byId(id).scrollTop = 0;
}

async function upload(file, limitBytes) {
  const form = new FormData();
  form.append("file", file);
  form.append("text", await settledText());
  const tooLarge = `${file.name}: larger than the limit of ${limitBytes / 1e6} MB; use a part of it, or the command line`;
  const answer = file.size > limitBytes ? { error: { message: tooLarge } } : await ask("upload", form);
  if (answer.error) byId("upload-error").textContent = answer.error.message;
  else begin(answer);
}

async function readCommand() {
  const answer = await ask("command", {
    command: byId("command").value,
    hardware: byId("command-hardware").value || null,
    model_of: byId("keep-model").checked ? await settledText() : null,
  });
  byId("command-error").textContent = answer.error?.message ?? "";
  if (answer.error) return;
  byId("command-dialog").close();
  begin(answer);
}

function example([name, text]) {
  const button = html("button", { type: "button" }, text.split("\n")[0].replace(/^# */, ""), html("small", {}, name));
  button.addEventListener("click", () => {
    byId("examples-dialog").close();
    begin({ text });
  });
  return html("li", {}, button);
}

export function offerStarts({ shipped, hardware, upload_bytes: limitBytes }) {
  fill("examples", ...Object.entries(shipped).map(example));
  byId("command-hardware").append(...hardware.map((name) => new Option(name, name)));
  byId("show-examples").addEventListener("click", () => byId("examples-dialog").showModal());
  byId("upload").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", async ({ target }) => {
    if (target.files.length) await upload(target.files[0], limitBytes);
    target.value = "";
  });
  byId("paste").addEventListener("click", () => byId("command-dialog").showModal());
  byId("read-command").addEventListener("click", readCommand);
  for (const button of document.querySelectorAll("dialog .close")) {
    button.addEventListener("click", () => button.closest("dialog").close());
  }
}
