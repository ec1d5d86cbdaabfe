// The scenario as YAML, with its line numbers.

import { byId, fill, html } from "./dom.js";
import { endTyping, typeText } from "./state.js";

const yaml = byId("yaml");
let markedLine = null;

function numberLines() {
  const number = (_, i) => html(i + 1 === markedLine ? "mark" : "span", {}, String(i + 1));
  fill("lines", ...yaml.value.split("\n").map(number));
  byId("lines").scrollTop = yaml.scrollTop;
}

// The state has whatever was typed here, so this never undoes a keystroke.
export function showText(text) {
  if (yaml.value !== text) {
    const caret = yaml.selectionStart;
    yaml.value = text;
    if (yaml === document.activeElement) yaml.setSelectionRange(caret, caret);
  }
  numberLines();
}

export function showTextError(error) {
  markedLine = error?.line && Math.min(error.line, yaml.value.split("\n").length); // an open bracket is missed past the end
  yaml.ariaInvalid = error ? "true" : null;
  byId("yaml-error").textContent = error?.message ?? "";
  if (error) byId("source").open = true;
  numberLines();
}

yaml.addEventListener("input", () => typeText(yaml.value));
yaml.addEventListener("blur", endTyping);
yaml.addEventListener("scroll", () => (byId("lines").scrollTop = yaml.scrollTop));
