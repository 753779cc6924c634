// Labels and names are users' text. They reach the page only as text nodes, through `element`.

const VIEW_MS = 60, STATUS_MS = 400, RETRY_MS = 1000, NOTICE_MS = 6000, HOLD_DOUBTS_MS = 3000;
// While "teach" is held, the page keeps moving the lesson's end a little further away.
const LESSON_S = 2, EXTEND_MS = 250;
const LEAST_REGION = 0.01;

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const answer = ({ label, confidence }) => (label === null ? "unknown" : `${label} (${percent(confidence)})`);

let status = null;
let sights = [];
let chosen = null; // the region or thing to teach from
let holding = false, teaching = false;
let release = () => {}; // ends the hold
let noticeTimer;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (text, action) => element("button", { className: "changes", onclick: act(action) }, text);
const quiet = (text, tag = "span") => element(tag, { className: "quiet" }, text);

/** Keeps the children that stay the same, or a tap could land on one that is being replaced. */
function fill(parent, items, make) {
  const old = new Map([...parent.children].map((child) => [child.dataset.item, child]));
  const children = items.map((item) => {
    const key = JSON.stringify(item), child = old.get(key) ?? make(item);
    old.delete(key);
    child.dataset.item = key;
    return child;
  });
  old.forEach((child) => child.remove());
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

function notify(text, bad = false) {
  Object.assign($("notice"), { textContent: text, hidden: false, className: bad ? "bad" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), NOTICE_MS);
}

// Talking to the station

async function send(method, path, body) {
  const token = localStorage.getItem("token");
  const response = await fetch(`api/${path}`, {
    method,
    body: body && JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: method === "GET" ? AbortSignal.timeout(10_000) : null,
  });
  if (response.status === 401) {
    [$("login").hidden, $("station").hidden] = [false, true];
    localStorage.removeItem("token");
    if (token) notify("That is not this station's token.", true);
  }
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

const call = async (...request) => (await send(...request)).json();

/** A handler that shows the action's error, or its effect. */
function act(action) {
  return async (event) => {
    try {
      await action(event);
      await refresh();
    } catch (error) {
      notify(error.message, true);
    }
  };
}

/** One request at a time, so a slow link gets fewer pictures and never older ones. */
async function poll(step, pause_ms) {
  for (;;) {
    try {
      if (!document.hidden && $("login").hidden) await step();
      await sleep(pause_ms);
    } catch {
      showHealth($("login").hidden ? "No connection" : "Locked", false);
      await sleep(RETRY_MS);
    }
  }
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  localStorage.setItem("token", $("token").value.replace(/[^!-~]/g, ""));
  [$("token").value, $("login").hidden] = ["", true];
};

// The live view

function showHealth(text, well) {
  Object.assign($("health"), { textContent: text, className: well ? "well" : "" });
  Object.assign($("veil"), { textContent: text, hidden: well });
}

function place(box, [left, top, right, bottom]) {
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const side in sides) box.style[side] = `${100 * sides[side]}%`;
  return box;
}

async function look() {
  const view = await call("GET", "view?picture=1");
  if (view.picture) $("picture").src = `data:image/jpeg;base64,${view.picture}`;
  sights = view.sights;
  if (!sights.some((sight) => sight.key === chosen)) chosen = null;
  $("boxes").replaceChildren(...sights.map(drawn));
  for (const row of $("regions").children) {
    const sight = sights.find(({ key }) => key === JSON.parse(row.dataset.item));
    row.querySelector(".quiet").textContent = sight ? ` · ${answer(sight)}` : "";
  }
  if (!view.connected) showHealth("The camera is lost", false);
  else if (!view.ready) showHealth("Learning the background", false);
  else showHealth(status?.read_only ? "Live, read-only" : "Live", true);
}

function drawn(sight) {
  const named = status?.layout.mode === "regions";
  const text = named ? [element("small", {}, `${sight.key}: `), sight.label ?? "?"] : [sight.settled ? answer(sight) : "…"];
  const box = element("div", { className: "box" }, element("span", {}, ...text));
  if (sight.settled) box.classList.add(sight.label === null ? "unknown" : "known");
  box.classList.toggle("region", named);
  box.classList.toggle("high", sight.box[1] < 0.08);
  box.classList.toggle("chosen", sight.key === chosen);
  box.classList.toggle("teaching", sight.teaching);
  return place(box, sight.box);
}

function pointOf(event) {
  const { left, top, width, height } = $("view").getBoundingClientRect();
  const within = (share) => Number(Math.min(Math.max(share, 0), 1).toFixed(4));
  return [within((event.clientX - left) / width), within((event.clientY - top) / height)];
}

function choose([x, y]) {
  const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
  const under = sights.filter(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
  chosen = under.sort((a, b) => area(a) - area(b))[0]?.key ?? null;
  showHint();
}

// Regions

const setRegions = (entries) => call("PUT", "layout", { mode: "regions", regions: Object.fromEntries(entries) });
const regions = () => Object.entries(status.layout.regions);

function setDrawing(drawing) {
  $("view").classList.toggle("drawing", drawing);
  $("draw").ariaPressed = drawing;
  if (drawing) $("view").scrollIntoView({ block: "nearest" });
  if (drawing) notify("Drag across the picture.");
}

$("draw").onclick = () => setDrawing(!$("view").classList.contains("drawing"));

$("view").onpointerdown = (down) => {
  const view = $("view"), [x, y] = pointOf(down);
  if (!view.classList.contains("drawing")) return choose([x, y]);
  const boxTo = (event) => {
    const [toX, toY] = pointOf(event);
    return [Math.min(x, toX), Math.min(y, toY), Math.max(x, toX), Math.max(y, toY)];
  };
  view.setPointerCapture(down.pointerId);
  view.onpointermove = (event) => (place($("sketch"), boxTo(event)).hidden = false);
  view.onpointerup = view.onpointercancel = act(async (event) => {
    view.onpointermove = view.onpointerup = view.onpointercancel = null;
    const box = boxTo(event), large = Math.min(box[2] - box[0], box[3] - box[1]) >= LEAST_REGION;
    const name = large && event.type === "pointerup" && prompt("Name of the region")?.trim();
    $("sketch").hidden = true;
    if (!name) return;
    setDrawing(false);
    if (Object.hasOwn(status.layout.regions, name) && !confirm(`Move “${name}” here?`)) return;
    await setRegions([...regions(), [name, box]]);
  });
};

for (const choice of $("modes").children) {
  choice.onclick = act(async () => {
    const { mode } = choice.dataset;
    if (mode !== status.layout.mode) await call("PUT", "layout", { mode });
    setDrawing(mode === "regions" && !regions().length);
  });
}

$("background").onclick = act(() => call("POST", "background"));

// Teaching

function showHint() {
  if (teaching || !status) return;
  const hints = {
    frame: "Teaches the whole picture. Vary the scene while you hold.",
    regions: chosen === null ? "Tap the region to teach from." : `Teaches from “${chosen}”.`,
    find: chosen === null ? "Teaches all that is in view. Tap a box to teach only that." : "Teaches the chosen thing.",
  };
  $("hint").textContent = hints[status.layout.mode];
}

function showLesson({ images, warnings }, text) {
  $("progress").value = images;
  if (text) $("hint").textContent = text;
  fill($("warnings"), warnings, (warning) => element("li", {}, warning));
}

function showLearned(result) {
  showLesson(result);
  notify(`Learned “${result.label}” from ${counted(result.images, "picture")}.`);
}

async function teach() {
  const label = $("label").value.trim();
  if (teaching) return;
  if (!label) {
    $("label").focus();
    throw new Error("Type the name of the class first.");
  }
  if (status.layout.mode === "regions" && chosen === null && sights.length !== 1) {
    throw new Error("Tap the region to teach from first.");
  }
  const released = new Promise((resolve) => (release = resolve)).then(() => (holding = false));
  $("teach").ariaPressed = holding = teaching = true;
  try {
    let lesson = await call("POST", "lessons", { label, only: chosen, seconds: LESSON_S });
    const path = `lessons/${lesson.lesson}`;
    while (holding && lesson.state === "gathering") {
      showLesson(lesson, `${counted(lesson.images, "picture")}. Move and turn it; 30 or more are best.`);
      await Promise.race([sleep(EXTEND_MS), released]);
      if (holding) lesson = await call("POST", `${path}/extend`, { seconds: LESSON_S });
    }
    $("hint").textContent = "Learning…";
    showLearned(await call("POST", `${path}/commit`));
  } finally {
    $("teach").ariaPressed = holding = teaching = false;
  }
}

const isPress = (event) => [" ", "Enter"].includes(event.key) && !event.repeat;
$("teach").onpointerdown = act((event) => {
  $("teach").setPointerCapture(event.pointerId);
  return event.button === 0 && teach();
});
$("teach").onkeydown = (event) => isPress(event) && act(teach)();
$("teach").onpointerup = $("teach").onpointercancel = $("teach").onkeyup = window.onblur = () => release();
$("teach").oncontextmenu = (event) => event.preventDefault(); // A long touch would open it.

// Doubts, classes and events

function doubtRow({ doubt, candidates, ...event }) {
  const path = `doubts/${doubt}`, picture = element("img", { alt: "" });
  picture.onload = () => URL.revokeObjectURL(picture.src);
  send("GET", `${path}.jpg`)
    .then(async (response) => (picture.src = URL.createObjectURL(await response.blob())))
    .catch(() => {}); // Newer ones have pushed it out, and its row goes with the next status.
  const correct = async (label) => label && showLearned(await call("POST", path, { label }));
  const question = status.read_only ? "" : ". It is:";
  const choices = element("div", {},
    quiet(`${event.region ?? `Object ${event.id}`}: ${answer(event)}${question}`, "p"),
    ...candidates.map((label) => button(label, () => correct(label))),
    button("Other…", () => correct(prompt("Name of its class", $("label").value)?.trim())));
  const dismiss = Object.assign(button("×", () => call("DELETE", path)), { ariaLabel: "Dismiss" });
  return element("li", {}, picture, choices, dismiss);
}

function classRow({ label, images }) {
  const rename = () => {
    const to = prompt(`New name of “${label}”`, label)?.trim();
    return to && call("POST", "rename", { label, to });
  };
  const forget = () => confirm(`Forget “${label}”?`) && call("POST", "forget", { label });
  const name = element("span", {}, element("bdi", {}, label), quiet(` · ${counted(images, "picture")}`));
  return element("li", {}, name, button("Rename", rename), button("Forget", forget));
}

function eventRow(event) {
  const text = event.event === "state" ? `${event.region}: ${answer(event)}` : `Object ${event.id}: ${answer(event)}`;
  const when = event.time > 1e9 ? new Date(1000 * event.time).toLocaleTimeString() : `${event.time} s`;
  return element("li", {}, element("span", {}, text), quiet(when));
}

// New doubts wait while the operator is choosing, or a tap would teach the wrong picture.
let doubtsHeldUntil = 0;
for (const name of ["pointermove", "pointerdown", "wheel", "touchmove"]) {
  $("doubts").addEventListener(name, () => (doubtsHeldUntil = Date.now() + HOLD_DOUBTS_MS), { passive: true });
}

function shownDoubts() {
  const shown = new Set([...$("doubts").children].map((row) => JSON.parse(row.dataset.item).doubt));
  const held = Date.now() < doubtsHeldUntil;
  return status.doubts.filter(({ doubt }) => !held || shown.has(doubt));
}

async function refresh() {
  status = await call("GET", "status");
  const { layout, memory, classes } = status;
  $("station").hidden = false;
  document.body.classList.toggle("read-only", status.read_only);
  for (const choice of $("modes").children) choice.ariaPressed = choice.dataset.mode === layout.mode;
  $("region-tools").hidden = layout.mode !== "regions";
  $("background").hidden = layout.mode !== "find";
  fill($("regions"), Object.keys(layout.regions), (name) => element("li", {},
    element("span", {}, element("bdi", {}, name), quiet("")),
    button("Delete", () => confirm(`Delete “${name}”?`) && setRegions(regions().filter(([other]) => other !== name)))));
  fill($("doubts"), shownDoubts(), doubtRow);
  fill($("classes"), classes, classRow);
  fill($("labels"), classes.map(({ label }) => label), (value) => element("option", { value }));
  fill($("events"), status.events.filter((event) => "label" in event).reverse(), eventRow);
  const kibibytes = (bytes) => Math.round(bytes / 1024);
  Object.assign($("memory"), { max: memory.max_classes, value: classes.length });
  $("memory-left").textContent = `Room for ${counted(memory.classes_left, "more class", "more classes")}. `
    + `The model takes ${kibibytes(memory.file_bytes)} of ${kibibytes(memory.budget_bytes)} KiB.`;
  showHint();
}

$("undo").onclick = act(async () => {
  notify(`Undone: ${(await call("POST", "undo")).undone}`);
  showLesson({ images: 0, warnings: [] });
});

$("download").onclick = act(async () => {
  const href = URL.createObjectURL(await (await send("GET", "model")).blob());
  element("a", { href, download: "model.ecl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

poll(refresh, STATUS_MS);
poll(look, VIEW_MS);
