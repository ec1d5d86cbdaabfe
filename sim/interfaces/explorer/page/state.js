// The one owner of the page's state. Every edit comes here at once, so the last thing typed wins.
// The address holds the state, and the browser's history is the history of Undo.

import { ask } from "./server.js";

const TYPING_MS = 600;
const RETRY_MS = 2000;

// `changes` have been typed into controls, and are not yet in the text. `assumed` is what reading a command assumed.
let state = { text: "", capacity: "", changes: [], assumed: [] };
let typingIn = null; // the field whose edit the newest entry of the history holds, until that edit ends
let timer = null;
let isSettled = false;
let waiting = [];
let listener;

function writeAddress() {
  const { text, capacity, changes, assumed } = state;
  const held = { scenario: text, ...(capacity && { capacity }), ...(changes.length && { changes: JSON.stringify(changes) }) };
  history.replaceState({ depth: history.state?.depth ?? 0, assumed }, "", `#${new URLSearchParams(held)}`);
}

function readAddress(firstText) {
  const held = new URLSearchParams(location.hash.slice(1));
  const capacity = ["true", "false"].includes(held.get("capacity")) ? held.get("capacity") : "";
  const changes = JSON.parse(held.get("changes") ?? "[]");
  return { text: held.get("scenario") ?? firstText, capacity, changes, assumed: history.state?.assumed ?? [] };
}

function syncAfter(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(sync, milliseconds);
}

async function sync() {
  timer = null;
  writeAddress();
  const sent = state;
  const answer = await ask("scenario", { text: sent.text, changes: sent.changes });
  if (state !== sent) return; // a later edit has its own request, with these changes in it
  if (answer.error?.unreachable) {
    listener.unreachable(answer.error);
    return syncAfter(RETRY_MS);
  }
  state = { ...state, text: answer.text ?? sent.text, changes: [] };
  isSettled = true;
  writeAddress();
  listener.described(state, answer, answer.text === undefined ? [] : sent.changes);
  for (const resolve of waiting.splice(0)) resolve(state.text);
}

function become(next, field) {
  [state, typingIn, isSettled] = [next, field, false];
  listener.edited(state, field);
  syncAfter(field ? TYPING_MS : 0);
}

// `field` names the field that is being typed in. Its keystrokes are one step of the history.
function edit(parts, field = null) {
  if (!field || field !== typingIn) {
    writeAddress();
    history.pushState({ depth: history.state.depth + 1 }, "", location.hash);
  }
  become({ ...state, assumed: [], ...parts }, field);
}

// Each change is `[key, typed, shown, spread]`, of which the last two may be left out.
export function change(changes, field) {
  const others = state.changes.filter(([key]) => !changes.some(([changed]) => changed === key));
  edit({ changes: [...others, ...changes] }, field);
}

export const typeText = (text) => edit({ text, changes: [] }, "yaml");
export const open = ({ text, assumed = [] }) => edit({ text, assumed, changes: [] });
export const setCapacity = (capacity) => edit({ capacity });
export const retry = () => syncAfter(RETRY_MS);
export const canUndo = () => history.state?.depth > 0;

export function endTyping() {
  typingIn = null;
  if (timer !== null) syncAfter(0);
}

// Gives the text once everything that was typed is in it.
export function settledText() {
  endTyping();
  return isSettled ? Promise.resolve(state.text) : new Promise((resolve) => waiting.push(resolve));
}

// The listener has `edited(state, field)`, `described(state, answer, appliedChanges)` and `unreachable(error)`.
export function start(firstText, newListener) {
  listener = newListener;
  const restore = () => {
    if (document.activeElement.matches("input, textarea")) document.activeElement.blur();
    become(readAddress(firstText), null);
  };
  addEventListener("popstate", restore);
  addEventListener("pagehide", writeAddress);
  restore();
}
