// Synchronised playback of two episodes, as videos or as feature plots, on one clock of environment steps.
// A `side` is 0 for the left episode and 1 for the right.

/**
 * @typedef {object} Query
 * @property {string} key Identifies the query in responses.
 * @property {{id: string, steps: number, terminated: boolean, clip_index: ?number}[]} episodes One for each side.
 * @property {{name: string, series: number[][]}[]} plots Each feature's evenly spaced values, for each side.
 * @property {number} omitted_plot_count The number of varying features that have no plot.
 */

const DEFAULT_STEPS_PER_SECOND = 20; // used when no video defines the duration
const DURATION_RANGE_SECONDS = { min: 2, max: 8 }; // of the longer episode at 1x speed
const RESTART_DELAY_SECONDS = 1;
const MAX_FRAME_INTERVAL_SECONDS = 0.25; // a background tab gets no animation frames
const PLAYING_DRIFT_TOLERANCE_SECONDS = 0.15;
const PAUSED_DRIFT_TOLERANCE_SECONDS = 0.002;
const VIDEO_END_MARGIN_SECONDS = 0.001;
const PLAYBACK_RATE_RANGE = { min: 1 / 16, max: 16 }; // the rates that browsers support
const PLOT_MARGIN_FRACTION = 0.06; // of a plot's height, at its top and at its bottom
const MIN_SIGNIFICANT_DIGITS = 3;

const getElement = (id) => document.getElementById(id);
const clamp = (value, { min, max }) => Math.min(max, Math.max(min, value));
const formatValue = (value, significantDigits) => String(Number(value.toPrecision(significantDigits)));

/** Plays the two episodes of a query in a loop, and handles the playback controls. */
export class PairPlayer {
  #figures = [...document.querySelectorAll("#episodes figure")];
  #videos = this.#figures.map((figure) => figure.querySelector("video"));
  #plotContainers = this.#figures.map((figure) => figure.querySelector(".plots"));
  #query = null;
  #plots = [];
  #step = 0;
  #secondsAtEnd = 0;
  #isPlaying = true;
  #prefersPlots = false;

  /** Attach the controls' event handlers, and start the animation loop. */
  constructor() {
    getElement("toggle-playback").onclick = () => this.togglePlayback();
    getElement("toggle-view").onclick = () => this.toggleView();
    getElement("seek-bar").oninput = () => this.#seekTo(getElement("seek-bar").valueAsNumber);
    for (const video of this.#videos) video.onerror = () => this.#renderView();
    this.#plotContainers.forEach((container, side) => {
      container.onscroll = () => (this.#plotContainers[1 - side].scrollTop = container.scrollTop);
    });
    let previousTimeMs = performance.now();
    const onAnimationFrame = (timeMs) => {
      const elapsedSeconds = clamp((timeMs - previousTimeMs) / 1000, { min: 0, max: MAX_FRAME_INTERVAL_SECONDS });
      if (this.#query) this.#advanceClock(elapsedSeconds);
      previousTimeMs = timeMs;
      requestAnimationFrame(onAnimationFrame);
    };
    requestAnimationFrame(onAnimationFrame);
  }

  /**
   * Start playing a query's episodes from step 0.
   * @param {?Query} query The query, or null to stop playback.
   */
  showQuery(query) {
    this.#query = query;
    for (const video of this.#videos) video.pause();
    if (!query) return;
    query.episodes.forEach(({ id, steps, terminated, clip_index: clipIndex }, side) => {
      const figure = this.#figures[side];
      Object.assign(figure.querySelector(".episode-id"), { textContent: id, title: id });
      figure.querySelector(".episode-length").textContent = `${terminated ? "terminated" : "truncated"} at step ${steps}`;
      if (this.#hasClips) this.#videos[side].src = `clips/${clipIndex}`;
    });
    getElement("seek-bar").max = this.#lastStep;
    this.#step = this.#secondsAtEnd = 0;
    this.#setPlaying(true);
    this.#renderView();
  }

  /** Pause or resume playback. */
  togglePlayback() {
    this.#setPlaying(!this.#isPlaying);
  }

  /** Switch between videos and feature plots, for pairs that have both. */
  toggleView() {
    this.#prefersPlots = !this.#prefersPlots;
    this.#renderView();
  }

  /**
   * Pause, and seek relative to the current step.
   * @param {number} stepOffset The number of environment steps. A negative number seeks backwards.
   */
  seekBy(stepOffset) {
    this.#seekTo(Math.round(this.#step) + stepOffset);
  }

  /**
   * Select a neighbouring playback speed.
   * @param {number} indexOffset 1 for the next faster speed, or -1 for the next slower.
   */
  changeSpeed(indexOffset) {
    const select = getElement("playback-speed");
    select.selectedIndex = clamp(select.selectedIndex + indexOffset, { min: 0, max: select.length - 1 });
  }

  get #lastStep() {
    return Math.max(1, ...this.#query.episodes.map((episode) => episode.steps));
  }

  get #hasClips() {
    return this.#query.episodes.every((episode) => episode.clip_index !== null);
  }

  #setPlaying(isPlaying) {
    this.#isPlaying = isPlaying;
    getElement("toggle-playback").textContent = isPlaying ? "Pause" : "Play";
  }

  #seekTo(step) {
    this.#setPlaying(false);
    this.#step = clamp(step, { min: 0, max: this.#lastStep });
  }

  /** Show both episodes as videos or both as plots, so that the presentation favours neither. */
  #renderView() {
    if (!this.#query) return;
    const { episodes, plots, omitted_plot_count: omittedPlotCount } = this.#query;
    const hasVideoError = this.#hasClips && this.#videos.some((video) => video.error);
    const canShowVideos = this.#hasClips && !hasVideoError;
    const canToggleView = canShowVideos && plots.length > 0;
    const showsVideos = canShowVideos && !(canToggleView && this.#prefersPlots);
    const stepCounts = episodes.map((episode) => episode.steps);
    this.#plots = [];
    this.#plotContainers.forEach((container, side) => {
      const sidePlots = showsVideos ? [] : plots.map((feature) => new FeaturePlot(feature, side, stepCounts));
      this.#plots.push(...sidePlots);
      container.replaceChildren(...sidePlots.map((plot) => plot.element));
      container.hidden = showsVideos;
      this.#videos[side].hidden = !showsVideos;
    });
    getElement("toggle-view").hidden = !canToggleView;
    getElement("toggle-view").textContent = showsVideos ? "Features" : "Video";
    const notes = [
      hasVideoError && "A video of this pair cannot be read.",
      !showsVideos && plots.length > 0 && `Plots run from step 0 to ${this.#lastStep}. Grey is the other episode.`,
      !showsVideos && omittedPlotCount > 0 && `${omittedPlotCount} more features are not shown.`,
      !showsVideos && !plots.length && !hasVideoError && "All features are constant and equal in both episodes.",
    ].filter(Boolean);
    Object.assign(getElement("display-note"), { textContent: notes.join(" "), hidden: !notes.length });
  }

  /** Advance the current step by `elapsedSeconds` of wall-clock time, and update the videos and plots. */
  #advanceClock(elapsedSeconds) {
    const videos = this.#videos.filter((video) => !video.hidden);
    const durations = videos.map((video) => video.duration);
    if (!durations.every(Number.isFinite)) return; // a video is still loading
    const nativeSeconds = videos.length ? Math.max(...durations) : this.#lastStep / DEFAULT_STEPS_PER_SECOND;
    const speed = Number(getElement("playback-speed").value);
    const stepsPerSecond = (speed * this.#lastStep) / clamp(nativeSeconds, DURATION_RANGE_SECONDS);
    if (this.#isPlaying && this.#step < this.#lastStep) {
      this.#step = Math.min(this.#lastStep, this.#step + stepsPerSecond * elapsedSeconds);
    } else if (this.#isPlaying) {
      this.#secondsAtEnd += elapsedSeconds;
      if (this.#secondsAtEnd > RESTART_DELAY_SECONDS) this.#step = this.#secondsAtEnd = 0;
    }
    getElement("seek-bar").value = this.#step;
    getElement("playback-step").textContent = `step ${Math.floor(this.#step)}`;
    this.#query.episodes.forEach(({ steps }, side) => {
      this.#figures[side].classList.toggle("finished", this.#step >= steps);
      if (videos.length) this.#synchroniseVideo(videos[side], Math.max(1, steps), stepsPerSecond);
    });
    for (const plot of this.#plots) plot.moveCursor(this.#step);
  }

  /** Align a video with the clock. Its duration maps linearly onto `stepCount` steps, whatever its frame rate. */
  #synchroniseVideo(video, stepCount, stepsPerSecond) {
    const secondsPerStep = video.duration / stepCount;
    const targetTime = Math.min(this.#step * secondsPerStep, video.duration - VIDEO_END_MARGIN_SECONDS);
    const shouldPlay = this.#isPlaying && this.#step < stepCount;
    const rate = clamp(stepsPerSecond * secondsPerStep, PLAYBACK_RATE_RANGE);
    if (video.playbackRate !== rate) video.playbackRate = rate;
    const tolerance = shouldPlay ? PLAYING_DRIFT_TOLERANCE_SECONDS * Math.max(1, rate) : PAUSED_DRIFT_TOLERANCE_SECONDS;
    if (!video.seeking && Math.abs(video.currentTime - targetTime) > tolerance) video.currentTime = targetTime;
    if (!shouldPlay) video.pause();
    else if (video.paused && !video.ended) video.play().catch(() => {}); // a later pause() rejects the promise
  }
}

/** A line plot of one feature in one episode, drawn over the other episode's, on axes that both sides share. */
class FeaturePlot {
  #values;
  #stepCount;
  #cursorStep;
  #significantDigits;
  #cursor = createSvgElement("line", { class: "cursor", y1: 0, y2: 1 });
  #valueOutput = document.createElement("output");
  element = Object.assign(document.createElement("div"), { className: "plot" });

  /**
   * Build the plot in `element`.
   * @param {{name: string, series: number[][]}} feature The feature's name, and its values for each side.
   * @param {number} side The episode to highlight.
   * @param {number[]} stepCounts The length of each side's episode.
   */
  constructor({ name, series }, side, stepCounts) {
    this.#values = series[side];
    this.#stepCount = stepCounts[side];
    const minimum = Math.min(...series.flat());
    const maximum = Math.max(...series.flat());
    // Values that are large compared with their range, such as map coordinates, need more digits to differ.
    const magnitudeToRangeRatio = Math.max(Math.abs(minimum), Math.abs(maximum)) / (maximum - minimum);
    this.#significantDigits = MIN_SIGNIFICANT_DIGITS + Math.max(0, Math.floor(Math.log10(magnitudeToRangeRatio)));
    const computeY = (value) =>
      PLOT_MARGIN_FRACTION + ((1 - 2 * PLOT_MARGIN_FRACTION) * (maximum - value)) / (maximum - minimum);
    const formatPoints = (seriesSide) => {
      const stepsPerPoint = stepCounts[seriesSide] / Math.max(1, series[seriesSide].length - 1);
      return series[seriesSide].map((value, index) => `${index * stepsPerPoint},${computeY(value)}`).join(" ");
    };
    const width = Math.max(1, ...stepCounts);
    const svg = createSvgElement("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none" });
    svg.append(
      createSvgElement("line", { class: "zero-line", x1: 0, x2: width, y1: computeY(0), y2: computeY(0) }),
      createSvgElement("polyline", { class: "reference-series", points: formatPoints(1 - side) }),
      createSvgElement("polyline", { class: "primary-series", points: formatPoints(side) }),
      this.#cursor,
    );
    const title = Object.assign(document.createElement("span"), { textContent: name, title: name });
    const axis = Object.assign(document.createElement("div"), { className: "axis" });
    for (const limit of [maximum, minimum]) {
      const textContent = formatValue(limit, this.#significantDigits - 1);
      axis.append(Object.assign(document.createElement("small"), { textContent }));
    }
    this.element.append(title, this.#valueOutput, axis, svg);
  }

  /**
   * Move the cursor, and display the nearest value.
   * @param {number} step The clock's step. It may be fractional, or beyond the end of this episode.
   */
  moveCursor(step) {
    if (step === this.#cursorStep) return;
    this.#cursorStep = step;
    const clampedStep = Math.min(step, this.#stepCount);
    this.#cursor.setAttribute("transform", `translate(${clampedStep})`);
    const valueIndex = Math.round((clampedStep / Math.max(1, this.#stepCount)) * (this.#values.length - 1));
    this.#valueOutput.textContent = formatValue(this.#values[valueIndex], this.#significantDigits);
  }
}

/**
 * Create an SVG element.
 * @param {string} tag The element's name.
 * @param {object} attributes Its attribute values by name.
 * @returns {SVGElement} The element, not yet attached to the document.
 */
function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
