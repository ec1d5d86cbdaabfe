// The controls, and the errors that stand beside them. A text field that has the focus is never written to or moved.

import { byId, html } from "./dom.js";
import { change, endTyping } from "./state.js";

const FOLDED_GROUP = "More settings";
const fields = new Map(); // by key
const groups = new Map(); // by name
let described = []; // the controls of the last scenario that could be read
let typed = new Map(); // by key, what has been typed since then
let madeFields = 0;

const isInUse = (input) => input === document.activeElement && input.type === "text";

function listenTo(field, key) {
  const { input } = field;
  const send = (whileTyping) => {
    typed.set(key, input.value);
    field.isEmptied = false;
    change([[key, input.value, field.shown, field.spread]], whileTyping ? key : null);
  };
  if (input.type !== "text") return input.addEventListener("change", () => send(false));
  // An empty field goes back to its default, but not while someone is about to type its new value.
  input.addEventListener("input", () => (input.value.trim() ? send(true) : (field.isEmptied = true)));
  const end = () => {
    if (field.isEmptied) send(true);
    endTyping();
  };
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    end();
    if (input.value.trim().includes(" ")) field.shown = input.value.trim();
  });
  input.addEventListener("blur", () => {
    end();
    setTimeout(render); // once the focus has arrived elsewhere
  });
}

function fieldOf({ key, choices }) {
  if (!fields.has(key)) {
    const id = `control-${madeFields++}`;
    const attributes = { id, "data-key": key, "aria-describedby": `${id}-error` };
    const input = choices.length ? html("select", attributes) : html("input", { ...attributes, type: "text", autocomplete: "off", spellcheck: false });
    const label = html("label", { for: id });
    const error = html("p", { id: `${id}-error`, class: "error", role: "alert" });
    fields.set(key, { input, label, error, node: html("div", { class: "field" }, label, input) });
    listenTo(fields.get(key), key);
  }
  return fields.get(key);
}

function groupOf(name) {
  if (!groups.has(name)) groups.set(name, html("fieldset", {}, html("legend", {}, name)));
  return groups.get(name);
}

// Nodes that stay are not moved, which would take the focus from them.
function arrange(parent, nodes) {
  for (const child of [...parent.children]) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, i) => parent.children[i] === node || parent.insertBefore(node, parent.children[i] ?? null));
}

function layOut() {
  const names = [...new Set(described.map(({ group }) => group))];
  for (const name of names) {
    const own = described.filter(({ group }) => group === name).map(fieldOf);
    arrange(groupOf(name), [groupOf(name).firstChild, ...own.flatMap(({ node, error }) => [node, error])]);
  }
  arrange(byId("controls"), names.filter((name) => name !== FOLDED_GROUP).map(groupOf));
  arrange(byId("more-controls"), [groupOf(FOLDED_GROUP)]);
}

function render() {
  const inUse = [...fields.values()].find(({ input }) => isInUse(input));
  const staysInPlace = (control) => fieldOf(control) === inUse && groupOf(control.group).contains(inUse.node);
  if (!inUse || described.some(staysInPlace)) layOut();
  for (const control of described) {
    const field = fieldOf(control);
    const { input } = field;
    if (isInUse(input)) continue;
    if (control.choices.length && String(control.choices) !== String([...input.options].map(({ value }) => value))) {
      input.replaceChildren(...control.choices.map((choice) => new Option(choice, choice)));
    }
    field.label.textContent = control.label;
    input.value = typed.get(control.key) ?? control.value;
    input.placeholder = control.value;
    Object.assign(field, { shown: control.value, spread: control.spread });
  }
}

export function showControls(controls) {
  [described, typed] = [controls, new Map()];
  render();
}

export function forgetTyping() {
  typed = new Map();
  render();
}

export const labelOf = (key) => described.find((control) => control.key === key)?.label ?? key;

// An error goes beside the control of its key, or else beside the one that was last changed. Returns whether it could.
export function showControlError(error, lastKey) {
  for (const field of fields.values()) {
    field.input.removeAttribute("aria-invalid");
    field.error.textContent = "";
  }
  const field = error && lastKey && [error.key, lastKey].map((key) => fields.get(key)).find((each) => each?.node.isConnected);
  if (!field) return false;
  field.input.setAttribute("aria-invalid", "true");
  field.error.textContent = field === fields.get(error.key) ? error.problem : error.message;
  field.node.closest("details")?.setAttribute("open", "");
  return true;
}
