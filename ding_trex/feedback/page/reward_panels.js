// Renders the quality and the formula of the latest fit. Their keys are those of RewardQuality in quality.py.

const CHANCE_ACCURACY = 0.5;
// `finding` is always shown. `action` follows it only while more labels can be given.
const ADVICE_BY_STATUS = {
  too_few_labels: {
    finding: "The labels are not yet better than chance.",
    action: "Continue: that usually takes 20 to 60 preferences.",
  },
  mostly_undecided: {
    className: "warning",
    finding: "Most of your labels are ties or skips, which cannot show that a reward is better than chance.",
    action: "Choose a side even if it is only slightly better.",
  },
  chance: {
    className: "warning",
    finding:
      "Your labels do not help so far: no reward predicts them better than chance. Either they are inconsistent, " +
      "or the observations do not contain what you judge.",
    action: "Check both before you give more.",
  },
  below_target: {
    finding: "The reward is better than chance, but below the target.",
    action: "Continue: more labels should improve it.",
  },
  plateau: {
    className: "warning",
    finding:
      "The reward is better than chance, but below the target after many labels. Some are inconsistent, or depend " +
      "on something that the observations do not contain.",
    action: "More labels may add little.",
  },
  target_reached: {
    className: "success",
    finding: "The reward has reached the target.",
    action: "You can finish.",
    actionInRun: "Stop labelling if the policy's behaviour is also good.",
  },
};

const getElement = (id) => document.getElementById(id);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
// Rounded down, so that an accuracy below the target is never displayed as the target.
const formatPercent = (fraction) => `${Math.floor(100 * fraction + 1e-9)}%`;
const computeScalePosition = (accuracy) => Math.max(0, (accuracy - CHANCE_ACCURACY) / (1 - CHANCE_ACCURACY));

/**
 * Render the estimated accuracy against its target, and the advice.
 * @param {object} quality The summary of the latest fit.
 * @param {boolean} isRun Whether the page belongs to a training run.
 * @param {boolean} canLabel Whether more labels can be given.
 */
export function renderQuality(quality, isRun, canLabel) {
  const { status, accuracy, target_accuracy: target, preference_count: preferenceCount } = quality;
  getElement("accuracy").textContent = formatPercent(accuracy);
  getElement("accuracy-target").textContent = `target ${formatPercent(target)}`;
  getElement("accuracy-bar").value = computeScalePosition(accuracy);
  getElement("target-marker").style.left = `${100 * computeScalePosition(target)}%`;
  getElement("accuracy-definition").textContent =
    "The estimated share of random pairs that the reward orders as you would. " +
    `Preferences so far, without ties and skips: ${preferenceCount}.`;
  const { className = "", finding, action, actionInRun = action } = ADVICE_BY_STATUS[status];
  const textContent = canLabel ? `${finding} ${isRun ? actionInRun : action}` : finding;
  Object.assign(getElement("advice"), { textContent, className });
}

/**
 * Render the formula as a table, with its legend.
 * @param {?string[][]} rows The cells, starting with the header, or null if there is no formula to show.
 * @param {Object<string, string>} legend A definition of each word in the table.
 */
export function renderFormula(rows, legend) {
  getElement("formula-placeholder").hidden = Boolean(rows);
  getElement("legend").hidden = !rows;
  const rowElements = (rows ?? []).map((cells, index) => {
    const row = createElement("div", { role: "row" });
    const role = index ? "cell" : "columnheader";
    row.append(...cells.map((textContent) => createElement("span", { role, textContent })));
    return row;
  });
  getElement("formula").replaceChildren(...rowElements);
  const definitions = Object.entries(legend).flatMap(([word, definition]) => [
    createElement("dt", { textContent: word }),
    createElement("dd", { textContent: definition }),
  ]);
  document.querySelector("#legend dl").replaceChildren(...definitions);
}

/**
 * Render each image feature of the formula on two frames.
 * @param {{name: string, caption: string, png: string}[]} illustrations The pictures are PNG files in Base64.
 */
export function renderIllustrations(illustrations) {
  const panels = illustrations.map(({ name, caption, png }) => {
    const panel = createElement("div");
    const image = createElement("img", { alt: name, src: `data:image/png;base64,${png}` });
    panel.append(createElement("code", { textContent: name }), `: ${caption}`, image);
    return panel;
  });
  getElement("illustrations").replaceChildren(...panels);
}
