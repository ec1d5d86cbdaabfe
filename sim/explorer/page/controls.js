// The controls, and the errors that stand beside them.

import { byId, fill, html } from "./dom.js";

const TYPING_MS = 600;
const inputs = () => [...byId("controls").querySelectorAll("[data-key]")];
let shownLayout = "";

// Calls `act` when a field is left or Enter is pressed, and also after a pause in typing.
export function whenEdited(input, act) {
  let timer;
  const settle = () => {
    if (timer === undefined) return;
    clearTimeout(timer);
    timer = undefined;
    delete input.dataset.typing;
    act();
  };
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(settle, TYPING_MS);
    input.dataset.typing = "";
  });
  input.addEventListener("change", settle);
}

function field({ label, key, choices }, position, changed) {
  const id = `control-${position}`;
  const attributes = { id, "data-key": key, "aria-describedby": `${id}-error` };
  const input = choices.length
    ? html("select", attributes)
    : html("input", { ...attributes, type: "text", autocomplete: "off", spellcheck: false });
  whenEdited(input, () => changed(key, input.value));
  const error = html("p", { id: `${id}-error`, class: "error", role: "alert" });
  return [html("div", { class: "field" }, html("label", { for: id }, label), input), error];
}

function build(controls, changed) {
  const focused = document.activeElement.dataset.key;
  const groups = new Map();
  controls.forEach((control, position) => {
    if (!groups.has(control.group)) groups.set(control.group, html("fieldset", {}, html("legend", {}, control.group)));
    groups.get(control.group).append(...field(control, position, changed));
  });
  fill("controls", ...groups.values());
  inputs().find((input) => input.dataset.key === focused)?.focus();
}

// A field that someone is typing in keeps its text, and an empty one shows its default.
export function showControls(controls, changed, lastKey) {
  const layout = JSON.stringify(controls.map(({ group, label, key }) => [group, label, key]));
  const rebuilt = layout !== shownLayout;
  if (rebuilt) build(controls, changed);
  shownLayout = layout;
  inputs().forEach((input, position) => {
    const { key, value, choices } = controls[position];
    if (choices.length && String(choices) !== String([...input.options].map((option) => option.value))) {
      input.replaceChildren(...choices.map((choice) => new Option(choice, choice)));
    }
    const inUse = "typing" in input.dataset || (input === document.activeElement && key === lastKey && !choices.length);
    input.placeholder = value || "such as 500 GB";
    if (rebuilt || !inUse) input.value = value;
  });
}

// An error goes beside the control of its key, or else beside the one that was last changed, or else above the YAML.
export function showError(error, lastKey) {
  for (const input of [...inputs(), byId("yaml")]) {
    input.removeAttribute("aria-invalid");
    byId(`${input.id}-error`).textContent = "";
  }
  if (!error) return;
  const own = lastKey && inputs().find((input) => input.dataset.key === error.key);
  const input = own || inputs().find((each) => each.dataset.key === lastKey) || byId("yaml");
  input.setAttribute("aria-invalid", "true");
  byId(`${input.id}-error`).textContent = own ? error.problem : error.message;
}
