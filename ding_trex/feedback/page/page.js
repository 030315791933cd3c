// Renders the state that the server sends, and sends back the user's responses.
// The state's keys are those of JudgeStatus in judges.py. All text is inserted with textContent, never as HTML.

import { PairPlayer } from "./player.js";
import { renderFormula, renderIllustrations, renderQuality } from "./reward_panels.js";

const INPUT_DELAY_MS = 400; // after a new query appears, so that a double press cannot label an unseen pair
const RECONNECT_DELAY_MS = 2000;
const COUNTDOWN_INTERVAL_MS = 250;
const LAST_LABEL_BY_OUTCOME = new Map([
  [0, { text: "left is better", className: "left" }],
  [1, { text: "right is better", className: "right" }],
  [0.5, { text: "tie", className: "" }],
  [null, { text: "skipped", className: "" }],
]);

const getElement = (id) => document.getElementById(id);
const formatNumber = (value) => value.toLocaleString("en");

const player = new PairPlayer();
let state = {};
let socket;
let queryShownAtMs = 0;
let respondedKey = null;
let isUndoPending = false;
let reviewDeadlineMs = 0;

/** Open the WebSocket, and reopen it whenever it closes before the command has ended. */
function connectSocket() {
  socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
  socket.onopen = () => (respondedKey = null);
  socket.onmessage = (event) => updateState({ ...JSON.parse(event.data), is_disconnected: false });
  socket.onclose = () => {
    updateState({ query: null, review: null, is_disconnected: true });
    if (!state.is_closed) setTimeout(connectSocket, RECONNECT_DELAY_MS);
  };
}

/**
 * Merge changes into the state, and render it.
 * @param {object} changes The entries that changed. The others keep their values.
 */
function updateState(changes) {
  const previousState = state;
  state = { ...state, ...changes };
  getElement("query").hidden = !state.query;
  getElement("status-panel").hidden = Boolean(state.query);
  if (state.query?.key !== previousState.query?.key) {
    queryShownAtMs = performance.now();
    getElement("query").dataset.key = state.query?.key ?? "";
    document.querySelector("#responses .selected")?.classList.remove("selected");
    player.showQuery(state.query);
    const isRoundStart = state.query && !previousState.query && previousState.training && !isUndoPending;
    if (isRoundStart) playNotificationSound();
    if (state.query) isUndoPending = false;
  }
  if (changes.review) reviewDeadlineMs = performance.now() + 1000 * changes.review.timeout_seconds;
  renderStatus();
  renderLabelProgress();
  renderLastLabel();
  if (state.quality) renderQuality(state.quality, Boolean(state.training), canLabelLater());
  if (changes.quality) renderFormula(state.quality.formula, state.formula_legend);
  if (changes.quality) renderIllustrations(state.quality.illustrations ?? []);
}

/** Return whether the command will send another query. */
function canLabelLater() {
  if (state.is_closed || state.is_disconnected || state.exit_reason) return false;
  return Boolean(state.query || state.training?.next_round_step);
}

/**
 * Describe how the command ended.
 * @returns {[string, string]} The page's heading, and the status panel's message.
 */
function describeExit() {
  const path = state.labels_path;
  const labelsNote = path ? `Your labels are in ${path}.` : "";
  const fitNote = `${labelsNote} To learn the reward, run ding-trex fit on these demos with --ranking ${path}.`;
  const resumeNote = "To add more labels, run ding-trex rank again with the same arguments.";
  const isUsable = Boolean(state.quality?.formula);
  switch (state.exit_reason) {
    case "finished":
      return ["You have finished", `${isUsable ? fitNote : labelsNote} ${resumeNote}`];
    case "exhausted":
      return ["Every pair is labelled", `${isUsable ? fitNote : labelsNote} More labels need more episodes.`];
    case "trained":
      return ["Training is complete", `${labelsNote} The terminal shows the result. You can close this tab.`];
  }
  return state.training
    ? ["The run stopped early", `${labelsNote} The terminal shows why, and the command that resumes it.`]
    : ["The command was stopped", `${labelsNote} ${resumeNote}`];
}

/**
 * Describe the current phase of the command.
 * @returns {[string, string]} The page's heading, and the status panel's message.
 */
function describePhase() {
  if (state.query) return ["Which episode is better?", ""];
  if (state.is_closed) return describeExit();
  if (state.is_disconnected) {
    const labelsNote = state.labels_path ? `Your labels are in ${state.labels_path}.` : "";
    return ["No connection", `${labelsNote} If the command was restarted, open the new URL that it printed.`];
  }
  if (state.review) {
    const seconds = Math.max(0, Math.ceil((reviewDeadlineMs - performance.now()) / 1000));
    const [heading, nextPhase] = state.training
      ? ["This round is complete", "Training continues"]
      : ["That was the last pair", "The command ends"];
    return [heading, `${nextPhase} in ${seconds} s. Until then you can undo your last label.`];
  }
  if (state.busy_message || !state.training) return ["Please wait", state.busy_message ?? "Selecting a pair."];
  const nextRoundStep = state.training.next_round_step;
  const message = nextRoundStep
    ? `The next round begins at step ${formatNumber(nextRoundStep)}. Training pauses there until it is labelled.`
    : "There are no more queries. You can close this tab.";
  return ["The policy is training", message];
}

/** Render the heading, the tab's title and the status panel. */
function renderStatus() {
  const [heading, message] = describePhase();
  getElement("heading").textContent = heading;
  getElement("status-message").textContent = message;
  document.title = state.query && state.training ? "● Your turn · ding-trex" : `${heading} · ding-trex`;
  getElement("review").hidden = !state.review;
  getElement("training-status").hidden = !state.training || state.review || state.is_closed || state.is_disconnected;
  if (state.training) {
    const { step, step_limit: stepLimit } = state.training;
    Object.assign(getElement("training-progress"), { max: stepLimit, value: step });
    getElement("training-step").textContent = `step ${formatNumber(step)} of ${formatNumber(stepLimit)}`;
  }
}

/** Render the label count, and the buttons that depend on it. Only a run has a label budget. */
function renderLabelProgress() {
  const { label_count: labelCount = 0, comparisons: labelBudget, round_label_target: roundTarget } = state;
  const budgetText = labelBudget ? ` of ${formatNumber(labelBudget)}` : "";
  const roundText = state.query && roundTarget ? ` · ${roundTarget - labelCount} left in this round` : "";
  const skipText = state.skip_count ? ` (${formatNumber(state.skip_count)} skipped)` : "";
  getElement("label-count").textContent = `${formatNumber(labelCount)}${budgetText} labelled${skipText}${roundText}`;
  Object.assign(getElement("label-progress"), { hidden: !labelBudget, max: labelBudget ?? 1, value: labelCount });
  getElement("stop-queries").hidden = !state.query;
  getElement("stop-queries").textContent = labelBudget ? "Ask no more" : "Finish";
}

/** Render the last label and its undo button, while it can be undone. */
function renderLastLabel() {
  getElement("last-label-bar").hidden = !state.last_label || !(state.query || state.review);
  if (!state.last_label) return;
  const { text, className } = LAST_LABEL_BY_OUTCOME.get(state.last_label.outcome);
  Object.assign(getElement("last-label"), { textContent: `Last label: ${text}`, className });
  getElement("last-label-ids").textContent = state.last_label.ids.join(" vs ");
}

/**
 * Send a response to the pending query or review, at most once. A query takes none until INPUT_DELAY_MS has passed.
 * @param {"left" | "right" | "tie" | "skip" | "undo" | "stop" | "continue"} response A label or a command.
 */
function sendResponse(response) {
  const key = (state.query ?? state.review)?.key;
  if (!key || key === respondedKey) return;
  if (response === "undo" ? !state.last_label : Boolean(state.review) !== (response === "continue")) return;
  if (state.query && performance.now() - queryShownAtMs < INPUT_DELAY_MS) return;
  respondedKey = key;
  isUndoPending = response === "undo";
  document.querySelector(`#responses [data-response=${response}]`)?.classList.add("selected");
  socket.send(JSON.stringify([key, response]));
}

/** Play a short decaying tone, unless the user has disabled it. */
function playNotificationSound() {
  if (!getElement("sound-enabled").checked) return;
  const context = new AudioContext();
  const oscillator = new OscillatorNode(context, { frequency: 660 });
  const envelope = new GainNode(context, { gain: 0.15 });
  envelope.gain.setTargetAtTime(0, 0.1, 0.1);
  oscillator.connect(envelope).connect(context.destination);
  oscillator.onended = () => context.close();
  oscillator.start();
  oscillator.stop(0.6);
}

const RESPONSES_BY_KEY = { arrowleft: "left", arrowright: "right", arrowdown: "tie", s: "skip", u: "undo" };
const PLAYBACK_ACTIONS_BY_KEY = {
  " ": () => player.togglePlayback(),
  f: () => player.toggleView(),
  ",": () => player.seekBy(-1),
  ".": () => player.seekBy(1),
  "-": () => player.changeSpeed(-1),
  "+": () => player.changeSpeed(1),
};
const REPEATABLE_KEYS = [",", "."];

/**
 * Return whether the focused element handles a key itself. Such a key must never send a response.
 * @param {Element} element The element that has the keyboard focus.
 * @param {string} key The key's name, in lower case.
 */
function isNativeKey(element, key) {
  if (element.matches("select")) return key in RESPONSES_BY_KEY || key === " ";
  if (element.matches("input")) return key.startsWith("arrow");
  if (element.matches(".plots")) return key === "arrowdown";
  return element.matches("summary") && key === " ";
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || isNativeKey(event.target, key)) return;
  if (key === "escape") {
    event.target.blur();
  } else if (key === "enter") {
    if (event.repeat) event.preventDefault(); // a held key would activate the focused button for every new pair
    else if (state.review && !event.target.matches("[data-response=undo], summary")) sendResponse("continue");
  } else if (key in RESPONSES_BY_KEY && (state.query || state.review)) {
    event.preventDefault();
    if (!event.repeat) sendResponse(RESPONSES_BY_KEY[key]);
  } else if (key in PLAYBACK_ACTIONS_BY_KEY && state.query) {
    event.preventDefault();
    if (!event.repeat || REPEATABLE_KEYS.includes(key)) PLAYBACK_ACTIONS_BY_KEY[key]();
  }
});
document.addEventListener("keyup", (event) => {
  // Space would also activate the focused button.
  if (event.key === " " && state.query && event.target.matches("button")) event.preventDefault();
});
for (const button of document.querySelectorAll("[data-response]")) {
  button.onclick = () => sendResponse(button.dataset.response);
}
getElement("stop-queries").onclick = () => {
  const isConfirmed = !state.comparisons || confirm("Train to the end on the current reward, with no more queries?");
  if (isConfirmed) sendResponse("stop");
};
setInterval(() => state.review && renderStatus(), COUNTDOWN_INTERVAL_MS);
connectSocket();
