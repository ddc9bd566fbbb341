// Steps through the searches that player.py embeds. Names reach the page only as text.

const STEP_MS = 550;
const PLAY_ICON = "M4 2v12l10-6z";
const PAUSE_ICON = "M3.5 2.5h3v11h-3zM9.5 2.5h3v11h-3z";

const images = JSON.parse(document.getElementById("player-data").textContent);
const player = document.querySelector(".player");
const one = (selector) => player.querySelector(selector);
const all = (selector) => [...player.querySelectorAll(selector)];
const slider = one("input");

const at = { image: 0, search: 0, step: 0 };
let timer = null;

const currentSearch = () => images[at.image].searches[at.search];
const lastStep = () => currentSearch().boxes.length - 1;
const wrap = (index, count) => (index + count) % count;

function say(name, text) {
  one(`[data-show=${name}]`).textContent = text;
}

function setAttributes(element, values) {
  for (const [name, value] of Object.entries(values)) element.setAttribute(name, value);
}

function place(rect, box) {
  const [x1, y1, x2, y2] = box ?? [0, 0, 0, 0];
  setAttributes(rect, { x: x1, y: y1, width: x2 - x1, height: y2 - y1 });
}

// Only the chosen button is a tab stop.
function choose(list, index) {
  const chosen = list.children[index];
  const hadFocus = list.contains(document.activeElement);
  for (const button of list.children) {
    setAttributes(button, { "aria-pressed": button === chosen, tabindex: button === chosen ? 0 : -1 });
  }
  if (hadFocus) chosen.focus({ preventScroll: true });
}

function showImage(index) {
  at.image = wrap(index, images.length);
  const { file, size, labels, searches, total } = images[at.image];
  choose(one(".thumbnails"), at.image);
  one(".stage").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  for (const use of all(".stage use")) use.setAttribute("href", `#picture-${at.image}`);
  one(".label").setAttribute("d", labels.map(([x1, y1, x2, y2]) => `M${x1} ${y1}H${x2}V${y2}H${x1}Z`).join(""));
  say("file", file);
  say("searches", total > searches.length ? `The ${searches.length} most confident of ${total} searches.` : "");
  // Or the keys would go dead when the focused button is replaced.
  if (one(".choices").contains(document.activeElement)) player.focus({ preventScroll: true });
  one(".choices").replaceChildren(...searches.map(searchButton));
  showSearch(0);
}

// On a phone, the lists of searches and images can run on far below it.
function revealStage() {
  one(".stage").scrollIntoView({ block: "nearest" });
}

function searchButton(search, index) {
  const button = document.createElement("button");
  button.className = `pill key ${search.tone}`;
  button.textContent = `${search.name} ${search.confidence}${search.kept ? "" : ", dropped"}`;
  button.title = search.verdict;
  button.addEventListener("click", () => {
    showSearch(index);
    revealStage();
  });
  return button;
}

function showSearch(index) {
  pause();
  at.search = wrap(index, images[at.image].searches.length);
  const search = currentSearch();
  choose(one(".choices"), at.search);
  place(one(".truth"), search.truth);
  player.style.setProperty("--verdict", `var(--${search.tone})`);
  const points = search.stepIous.map(historyPoint);
  one(".history .line").setAttribute("d", `M${points.join("L")}`);
  const [cx, cy] = points[search.step];
  setAttributes(one(".history .source"), { cx, cy });
  say("source", `From step ${search.step + 1}`);
  say("verdict", search.verdict);
  const label = search.truthName === search.name ? "" : ` with ${search.truthName}`;
  say("result", search.truth && search.kept ? `IoU ${search.iou}${label}` : search.meaning);
  slider.max = lastStep();
  showStep(0);
}

function historyPoint(iou, step) {
  return [(300 * step) / Math.max(lastStep(), 1), 50 * (1 - iou)];
}

function showStep(index) {
  const step = (at.step = Math.max(0, Math.min(index, lastStep())));
  const search = currentSearch();
  for (const rect of all(".moving")) place(rect, search.boxes[step]);
  place(one(".result"), step >= search.step ? search.detection : null);
  one(".history .dots").setAttribute("d", `M${historyPoint(search.stepIous[step], step)}h0`);
  slider.value = step;
  say("step", `${step + 1} / ${lastStep() + 1}`);
  say("iou", search.truth ? search.stepIous[step].toFixed(2) : "–");
  say("action", search.actions[step]);
  say("event", describe(search, step));
  player.classList.toggle("at-source", step === search.step);
  showValues(search, step);
}

function describe(search, step) {
  const result = search.kept ? "the detection" : "the dropped box";
  const stopped = search.actions[step] === "stopped" ? "Stopped at the step limit, with no trigger. " : "";
  if (step < search.step) return "";
  if (step === search.step) return `${stopped}This step gave ${result}.`;
  return `${stopped}Step ${search.step + 1} gave ${result}, and the agent went on.`;
}

// Bars grow from zero, on one scale for the whole search.
function showValues(search, step) {
  const values = search.q.flat();
  const low = Math.min(0, ...values);
  const span = Math.max(0, ...values) - low || 1;
  all(".q tr").forEach((row, action) => {
    const q = search.q[step][action];
    row.classList.toggle("chosen", row.firstElementChild.textContent === search.actions[step]);
    row.lastElementChild.textContent = q.toFixed(2);
    setAttributes(row.querySelector("rect"), {
      x: `${(100 * (Math.min(q, 0) - low)) / span}%`,
      width: `${(100 * Math.abs(q)) / span}%`,
    });
  });
}

function showPlayButton(label, icon) {
  setAttributes(one("[data-command=play]"), { "aria-label": label, title: label });
  one("[data-command=play] path").setAttribute("d", icon);
}

function pause() {
  clearInterval(timer);
  timer = null;
  showPlayButton("Play", PLAY_ICON);
}

function play() {
  if (at.step === lastStep()) showStep(0);
  showPlayButton("Pause", PAUSE_ICON);
  timer = setInterval(() => {
    showStep(at.step + 1);
    if (at.step === lastStep()) pause();
  }, STEP_MS);
}

function seek(step) {
  pause();
  showStep(step);
}

const commands = {
  back: () => seek(at.step - 1),
  forward: () => seek(at.step + 1),
  detection: () => seek(currentSearch().step),
  play: () => (timer ? pause() : play()),
};
const keys = {
  ArrowLeft: commands.back,
  ArrowRight: commands.forward,
  " ": commands.play,
  Home: () => seek(0),
  End: () => seek(lastStep()),
  ArrowUp: () => showSearch(at.search - 1),
  ArrowDown: () => showSearch(at.search + 1),
  "[": () => showImage(at.image - 1),
  "]": () => showImage(at.image + 1),
  PageUp: () => showImage(at.image - 1),
  PageDown: () => showImage(at.image + 1),
};

for (const button of all("[data-command]")) {
  button.addEventListener("click", commands[button.dataset.command]);
}
all(".thumbnails button").forEach((button, index) => {
  button.addEventListener("click", () => {
    showImage(index);
    revealStage();
  });
});
slider.addEventListener("input", () => seek(slider.valueAsNumber));
player.closest("section").addEventListener("keydown", (event) => {
  const pressesButton = event.key === " " && event.target.matches("[data-command]");
  if (!keys[event.key] || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});

showImage(0);
